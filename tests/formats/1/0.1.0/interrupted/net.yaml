data: {source: table, path: data.csv, target: price, features: [size, age, town]}
layers:
  - {type: linear, output_size: 4, bias: false}
  - batch_norm
  - tanh
  - {type: dropout, probability: 0.2}
  - linear
solver: {type: adamw, learning_rate: 0.03, schedule: cosine, warmup_steps: 2, average: 0.5}
train: {epochs: 5, batch_size: 8, seed: 3}
