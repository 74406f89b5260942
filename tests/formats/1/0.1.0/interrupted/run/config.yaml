version: 1
name: net
data:
  missing: error
  missing_values: []
  source: table
  split: {validation: 0.15, test: 0.15, seed: 0, shuffle: true}
  normalize: standard
  path: /tmp/trainnet-data/data.csv
  target: [price]
  features: [size, age, town]
input:
  shape: [5]
  sequence: false
layers:
- type: linear
  filler: {type: default}
  frozen: false
  output_size: 4
  bias: false
- type: batch_norm
  filler: {type: default}
  frozen: false
  momentum: 0.1
  epsilon: 1.0e-05
- {type: tanh}
- {type: dropout, probability: 0.2, spatial: false}
- type: linear
  filler: {type: default}
  frozen: false
  output_size: 1
  bias: true
loss: {type: mse}
solver:
  type: adamw
  learning_rate: 0.03
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.01
  l1: 0.0
  accumulate: 1
  average: 0.5
  warmup_steps: 2
  schedule: cosine
train: {epochs: 5, batch_size: 8, shuffle: true, seed: 3, monitor: loss, checkpoint_seconds: 60.0,
  precision: auto}
