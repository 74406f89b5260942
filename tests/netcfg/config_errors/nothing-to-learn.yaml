data: mnist
layers: [{type: linear, frozen: true}]
solver: {warmup_steps: 1e6}
