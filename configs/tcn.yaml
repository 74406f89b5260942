# A temporal convolutional network (Bai et al. 2018). Each block doubles the dilation, so a step sees
# the 60 before it and none after it. Here it forecasts the Mackey-Glass series. For sequences whose
# lengths differ, write `{type: pooling, mode: average, global: true}` in place of `flatten`.
name: tcn
data: {source: mackey_glass, window: 96, horizon: 24}
layers:
  - &block
    type: sequential
    residual: true
    repeat: 2
    layers:
      - &causal {type: convolution, num_output: 64, filter_shape: 3, padding: causal}
      - relu
      - &drop {type: dropout, probability: 0.05}
    shortcut: [{type: convolution, num_output: 64, filter_shape: 1}]
    after: [relu]
  - {<<: *block, layers: [{<<: *causal, dilation: 2}, relu, *drop], shortcut: []}
  - {<<: *block, layers: [{<<: *causal, dilation: 4}, relu, *drop], shortcut: []}
  - {<<: *block, layers: [{<<: *causal, dilation: 8}, relu, *drop], shortcut: []}
  - flatten
  - {type: linear, name: out}
loss: mse
solver: {type: adam, learning_rate: 0.001, schedule: cosine}
train: {epochs: 10, batch_size: 64}
