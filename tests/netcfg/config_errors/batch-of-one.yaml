data: mnist
layers: [{type: linear, output_size: 20}, batch_norm, linear]
train: {batch_size: 1}
#~ error: with `batch_size: 1`, batch_norm `1` sees one value per channel
