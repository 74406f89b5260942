data: mnist
layers:
  - {type: linear, name: fc, output_size: 20}
  - {type: relu, name: fc.act}
#~ error: the layer name `fc.act` has a dot
  - {type: linear, name: fc}
#~ error: two layers are named `fc`
