data: mnist
layers:
  - {type: linear, units: 64, activation: relu}
#~ error: linear has no key `units`
#~ error: linear has no key `activation`
  - {type: Dense, units: 10}
#~ error: unknown layer type `Dense`
  - {type: LSTM, units: 10}
#~ error: unknown layer type `LSTM`
