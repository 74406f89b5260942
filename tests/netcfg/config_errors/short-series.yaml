data: {source: mackey_glass, length: 100, window: 80}
layers: [flatten, linear]
