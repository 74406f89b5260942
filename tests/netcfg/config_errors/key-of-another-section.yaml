data: mnist
layers: [linear]
epochs: 3
#~ error: a config has no key `epochs`
solver: {type: adam, momentum: 0.8}
#~ error: solver `momentum` does not apply to `type: adam`
train: {learning_rate: 0.1}
#~ error: train has no key `learning_rate`
