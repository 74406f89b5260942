data: mnist
layers:
  - {type: pooling, filter_shape: 2}
  - {type: pooling, filter_shape: 2}
  - {type: pooling, filter_shape: 2}
  - {type: pooling, filter_shape: 2}
  - {type: pooling, name: last_pool, filter_shape: 2}
#~ error: pooling `last_pool` needs an input of at least 2x2, but got 1x1 from [1, 1, 1]
  - linear
