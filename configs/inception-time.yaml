# InceptionTime (Ismail Fawaz et al. 2020) classifies sequences, whose lengths may differ.
# To train it, write `data` in place of `input`, and remove `output_size`.
name: inception-time
input: {shape: [128, 3], sequence: true}
layers:
  - type: sequential
    name: blocks
    repeat: 2
    layers:
      - type: sequential # a shortcut around every three modules
        residual: true
        repeat: 3
        layers:
          - type: parallel
            branches:
              - - &narrow {type: convolution, num_output: 32, filter_shape: 1, padding: same, bias: false}
                - type: parallel
                  branches:
                    - [{<<: *narrow, filter_shape: 39}]
                    - [{<<: *narrow, filter_shape: 19}]
                    - [{<<: *narrow, filter_shape: 9}]
              - [{type: pooling, filter_shape: 3, stride: 1, padding: 1}, *narrow]
          - batch_norm
          - relu
        shortcut: [{<<: *narrow, num_output: 128}, batch_norm]
        after: [relu]
  - {type: pooling, mode: average, global: true}
  - {type: linear, name: out, output_size: 10}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001, schedule: one_cycle}
train: {epochs: 100, batch_size: 64}
