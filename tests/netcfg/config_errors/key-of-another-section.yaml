data: mnist
layers: [linear]
epochs: 3
solver: {type: adam, momentum: 0.8}
train: {learning_rate: 0.1}
