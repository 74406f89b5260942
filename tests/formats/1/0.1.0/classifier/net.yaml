data: {source: table, path: data.csv, target: grade, features: [size, age, town]}
layers: [{type: linear, name: hidden, output_size: 4}, tanh, linear]
solver: {type: nesterov, learning_rate: 0.05}
train: {epochs: 3, batch_size: 8}
