data: mnist
layers:
  - type: parallel
  #~ warning: these branches end with `softmax`
    merge: add
    branches:
      - [{type: linear, output_size: 10}, softmax]
      - [{type: linear, output_size: 10}, softmax]
