input: {shape: [10, 3]}
layers: [{type: rnn, hidden_size: 4}]
