# The classic long-range task on the Mackey-Glass series: the value 84 steps ahead.
name: mackey-glass-84
data: {source: mackey_glass, window: 100, lead: 84}
layers:
  - {type: rnn, name: lstm, hidden_size: 64, num_layers: 2}
  - {type: linear, name: out}
loss: mse
solver: {type: adam, learning_rate: 0.01, schedule: cosine}
train: {epochs: 25, batch_size: 32}
