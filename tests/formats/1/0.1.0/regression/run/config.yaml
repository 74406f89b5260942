version: 1
name: net
data:
  missing: error
  missing_values: []
  source: table
  split: {validation: 0.15, test: 0.15, seed: 0, shuffle: true}
  normalize: standard
  path: /tmp/trainnet-data/data.csv
  target: [price, rent]
  features: [size, age, town]
input:
  shape: [5]
  sequence: false
layers:
- type: linear
  name: hidden
  filler: {type: default}
  frozen: false
  output_size: 4
  bias: true
- {type: gelu}
- type: linear
  filler: {type: default}
  frozen: false
  output_size: 2
  bias: true
loss: {type: huber, delta: 1.0}
solver: {type: rmsprop, learning_rate: 0.01, momentum: 0.0, alpha: 0.99, epsilon: 1.0e-08,
  weight_decay: 0.0, l1: 0.0, accumulate: 1, warmup_steps: 0, schedule: fixed}
train: {epochs: 3, batch_size: 8, shuffle: true, seed: 0, monitor: loss, checkpoint_seconds: 60.0,
  precision: auto}
