# Which of nine speakers said it: the UEA archive's JapaneseVowels, which is not included.
# Put its two files beside this one, or set `data.path` and `data.test_path`.
name: japanese-vowels
data:
  source: sequences
  path: JapaneseVowels_TRAIN.ts
  test_path: JapaneseVowels_TEST.ts
  split: {validation: 0}
layers:
  - {type: rnn, name: lstm, hidden_size: 64, direction_mode: bidirectional}
  - {type: linear, name: out}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.01, schedule: cosine}
train: {epochs: 30, batch_size: 16}
