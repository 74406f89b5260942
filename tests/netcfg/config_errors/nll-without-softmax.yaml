data: mnist
layers: [linear]
loss: nll
#~ error: the loss `nll` needs a final `log_softmax` or `softmax`, not `linear`
