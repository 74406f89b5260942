# A deep forecasting MLP, whose products are too small to fill a large GPU.
input: {shape: [96]}
layers:
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 512}
  - relu
  - {type: linear, output_size: 18}
loss: mse
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 1024}
