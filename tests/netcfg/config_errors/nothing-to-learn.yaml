data: mnist
layers: [{type: linear, frozen: true}]
#~ warning: every layer with weights is frozen, so training changes nothing
solver: {warmup_steps: 1e6}
#~ warning: the warm-up is longer than the run's 15,940 steps
