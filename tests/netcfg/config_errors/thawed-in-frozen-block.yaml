input: {shape: [4]}
layers:
  - type: sequential
    name: body
    frozen: true
    repeat: 2
    layers:
      - {type: linear, output_size: 4, frozen: false}
      #~ warning: `body.0` stays frozen, since its block `body` is
  - {type: linear, output_size: 1, frozen: false}
