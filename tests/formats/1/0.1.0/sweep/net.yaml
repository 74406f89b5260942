data: {source: table, path: data.csv, target: price, features: [size, age, town]}
layers: [{type: linear, name: hidden, output_size: 4}, tanh, linear]
solver: adam
train: {epochs: 3, batch_size: 8}
sweep:
  solver.learning_rate: {low: 1e-3, high: 1e-1, log: true}
  layers.hidden.output_size: [2, 4]
