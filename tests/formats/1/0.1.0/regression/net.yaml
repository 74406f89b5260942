data: {source: table, path: data.csv, target: [price, rent], features: [size, age, town]}
layers: [{type: linear, name: hidden, output_size: 4}, gelu, linear]
loss: huber
solver: {type: rmsprop, learning_rate: 0.01}
train: {epochs: 3, batch_size: 8}
