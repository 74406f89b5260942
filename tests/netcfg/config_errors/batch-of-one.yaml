data: mnist
layers: [{type: linear, output_size: 20}, batch_norm, linear]
train: {batch_size: 1}
