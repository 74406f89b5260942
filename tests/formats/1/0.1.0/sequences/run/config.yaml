version: 1
name: net
data:
  missing: error
  missing_values: []
  source: sequences
  split: {validation: 0.15, test: 0.15, seed: 0, shuffle: true}
  normalize: standard
  path: /tmp/trainnet-data/data.csv
  target: [way]
  features: [height, pace]
  id: walk
  time: [tick]
input:
  shape: [6, 2]
  sequence: true
layers:
- type: rnn
  filler: {type: default}
  frozen: false
  rnn_type: gru
  hidden_size: 2
  num_layers: 1
  direction_mode: bidirectional
  input_mode: linear_input
  dropout_probability: 0.0
  output: last
- type: linear
  filler: {type: default}
  frozen: false
  output_size: 2
  bias: true
loss: {type: cross_entropy, label_smoothing: 0.0}
solver:
  type: adam
  learning_rate: 0.03
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.0
  l1: 0.0
  accumulate: 1
  warmup_steps: 0
  schedule: fixed
train: {epochs: 3, batch_size: 8, shuffle: true, seed: 0, monitor: loss, checkpoint_seconds: 60.0,
  precision: auto}
