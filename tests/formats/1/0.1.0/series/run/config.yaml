version: 1
name: net
data:
  missing: error
  missing_values: []
  source: series
  split: {validation: 0.15, test: 0.15, seed: 0, shuffle: false}
  normalize: standard
  path: /tmp/trainnet-data/data.csv
  target: [units]
  features: [units, weather]
  window: 4
  horizon: 2
  lead: 1
  relative: false
  season: 7
  time: [day]
  id: shop
  calendar: [weekday]
  known: [promo]
input:
  shape: [4, 8]
  sequence: true
layers:
- type: rnn
  name: lstm
  filler: {type: default}
  frozen: false
  rnn_type: lstm
  hidden_size: 3
  num_layers: 1
  direction_mode: unidirectional
  input_mode: linear_input
  dropout_probability: 0.0
  output: last
- type: linear
  filler: {type: default}
  frozen: false
  output_size: 6
  bias: true
loss:
  type: quantile
  quantiles: [0.1, 0.5, 0.9]
solver:
  type: adam
  learning_rate: 0.01
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.0
  l1: 0.0
  accumulate: 1
  warmup_steps: 0
  schedule: fixed
train: {epochs: 3, batch_size: 8, shuffle: true, seed: 0, monitor: loss, checkpoint_seconds: 60.0,
  precision: auto}
