data: mnist
layers: [linear]
train: {shuffle: no, epochs: 2.5, batch_size: true}
#~ error: train `shuffle` must be `true` or `false`, got `no`
#~ error: train `epochs` must be a whole number, got 2.5
#~ error: train `batch_size` must be a whole number, got true
