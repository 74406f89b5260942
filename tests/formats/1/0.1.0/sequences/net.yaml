data: {source: sequences, path: data.csv, id: walk, time: tick, target: way}
layers: [{type: rnn, rnn_type: gru, hidden_size: 2, direction_mode: bidirectional}, linear]
solver: {type: adam, learning_rate: 0.03}
train: {epochs: 3, batch_size: 8}
