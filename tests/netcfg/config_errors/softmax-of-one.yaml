data: {source: mackey_glass, normalize: minmax}
layers:
  - flatten
  - linear
  - softmax
