# A bidirectional LSTM reads 10 steps of a chaotic series, and predicts the next.
name: mackey-glass
data: {source: mackey_glass, window: 10}
layers:
  - type: rnn
    name: lstm
    rnn_type: LSTM
    hidden_size: 5
    num_layers: 1
    input_mode: LinearInput
    direction_mode: BiDirectional
  - {type: linear, output_size: 1}
loss: mse
solver: {type: adam, learning_rate: 1e-2, schedule: cosine}
train: {epochs: 10, batch_size: 10}
