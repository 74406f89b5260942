input: {shape: [20, 6], sequence: true}
layers:
  - type: parallel
    branches:
      - [{type: attention, heads: 4}]
      #~ error: among 4 heads
      - [{type: attention, num_heads: 2}]
      #~ error: has no key `num_heads`
      - [{type: group_norm, groups: 4}]
      #~ error: into 4 groups
      - [{type: position, max_steps: 10}]
      #~ error: has vectors for 10 steps
      - [{type: embedding, output_size: 4}]
      #~ error: needs `count`
      - [relu, {type: embedding, output_size: 4, count: 9}]
      #~ error: follows another layer
      - [{type: linear, output_size: 1}, layer_norm]
      #~ error: one channel
      - [flatten, attention]
      #~ error: needs a sequence
