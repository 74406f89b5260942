data: mnist
layers:
  - linear
  - sigmoid
#~ warning: this `sigmoid` limits the class scores, which slows or stops learning
