input: {shape: [10, 3]}
layers: [{type: rnn, hidden_size: 4}]
#~ error: rnn `0` got an image [10, 3], but needs a sequence [steps, features]
