data: mnist
layers: [linear]
train: {shuffle: no, epochs: 2.5, batch_size: true}
