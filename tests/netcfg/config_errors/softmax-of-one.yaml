data: {source: mackey_glass, normalize: minmax}
layers:
  - flatten
  - linear
  - softmax
#~ warning: the final `softmax` has one input, so its output never changes
