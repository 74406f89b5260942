data: mnist
layers:
  - {type: linear, name: fc, output_size: 20}
  - {type: relu, name: fc.act}
  - {type: linear, name: fc}
