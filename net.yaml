# Tells which of 3 classes `activity` is, from the last 32 rows of the other columns.
data:
  source: windows
  path: data.csv
  target: activity
  id: person  # tells the recordings apart
  time: time  # orders the rows
  missing: fill  # gaps take the last value; a window must end at a target
  window: 32  # the network sees 32 rows, or 3.2 seconds
  stride: 2  # rows from one window to the next
  split: {group: person, validation: 0}
  augment: {noise: 0.1}  # neighbouring windows are otherwise much alike
layers:
  - {type: convolution, name: conv1, num_output: 32, filter_shape: 5, stride: 2, padding: 2, bias: false}
  - batch_norm
  - relu
  - {type: rnn, name: gru, rnn_type: gru, hidden_size: 32}
  - {type: linear, name: out}  # its size follows the data
loss: {type: cross_entropy, label_smoothing: 0.1}
solver: {type: adamw, learning_rate: 0.005, weight_decay: 0.1, schedule: one_cycle}
train: {epochs: 300, batch_size: 20, members: 4}  # it predicts the members' mean
