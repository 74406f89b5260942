data: mnist
layers: [linear]
loss: nll
