# The long-horizon benchmark on ETTh1's oil temperature, with NLinear (Zeng et al. 2023): one linear
# layer on the changes from the last value. The file is not included; put it beside this one.
name: etth1
data:
  source: series
  path: ETTh1.csv
  target: OT
  features: [OT]
  window: 336
  horizon: 96 # also 192, 336 and 720
  relative: true
  split: {train: 8640, validation: 2880, test: 2880}
layers: [flatten, {type: linear, name: out}]
loss: mse
solver: {type: adam, learning_rate: 0.005, schedule: cosine}
train: {epochs: 6, batch_size: 32}
