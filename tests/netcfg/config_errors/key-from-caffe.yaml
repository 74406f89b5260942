data: mnist
layers: [linear]
solver: {max_iter: 100}
#~ error: solver has no key `max_iter`
