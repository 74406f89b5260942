input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
train:
  epochs: 5
  batch_size: 8
  epochs: 20
#~ error: `epochs` is given twice, on lines 4 and 6
