data: mnist
layers:
  - {type: pooling, filter_shape: 2}
  - {type: pooling, filter_shape: 2}
  - {type: pooling, filter_shape: 2}
  - {type: pooling, filter_shape: 2}
  - {type: pooling, name: last_pool, filter_shape: 2}
  - linear
