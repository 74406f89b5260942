# deep-soli's gesture network: a class for each radar frame. The recordings are not included:
#   trainnet train configs/soli.yaml --set data.path=FOLDER
name: soli
data:
  source: sequences
  path: soli # a folder of .h5 files
  max_length: 40
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
layers:
  - {type: convolution, num_output: 32, filter_shape: 3, stride: 2}
  - batch_norm
  - relu
  - {type: convolution, num_output: 64, filter_shape: 3, stride: 2}
  - batch_norm
  - relu
  - {type: dropout, probability: 0.4, spatial: true}
  - {type: convolution, num_output: 128, filter_shape: 3, stride: 2}
  - batch_norm
  - relu
  - {type: dropout, probability: 0.4, spatial: true}
  - {type: reshape, shape: [1152]}
  - {type: linear, output_size: 512}
  - batch_norm
  - relu
  - {type: dropout, probability: 0.5}
  - {type: linear, output_size: 512}
  - {type: rnn, rnn_type: lstm, hidden_size: 512, output: sequence}
  - {type: dropout, probability: 0.5}
  - {type: linear, output_size: 13}
  - log_softmax
loss: nll
solver: {type: adam, learning_rate: 0.002, clip_norm: 1, schedule: one_cycle}
train: {epochs: 40, batch_size: 8}
