data:
  source: series
  path: data.csv
  time: day
  id: shop
  target: units
  features: [units, weather]
  known: [promo]
  calendar: [weekday]
  window: 4
  horizon: 2
  season: 7
layers: [{type: rnn, name: lstm, hidden_size: 3}, linear]
loss: quantile
solver: {type: adam, learning_rate: 0.01}
train: {epochs: 3, batch_size: 8}
