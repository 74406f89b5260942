input: {shape: [20, 6], sequence: true}
layers:
  - {type: sequential, residual: true, layers: [{type: rnn, hidden_size: 6}]}
  #~ error: cannot add a sequence [20, 6] to its layers' output [6]
  - {type: residual, layers: [relu]}
  #~ error: unknown layer type `residual`
  - TransformerEncoderLayer
  #~ error: unknown layer type `TransformerEncoderLayer`
  - {type: convolution, num_output: 6, filter_shape: 3, causal: true}
  #~ error: has no key `causal`
  - {type: attention, causal: "true"}
  #~ error: `causal` must be `true` or `false`
