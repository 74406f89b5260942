data: {source: mackey_glass, length: 100, window: 80}
#~ error: the train split has 70 rows of the 100
layers: [flatten, linear]
