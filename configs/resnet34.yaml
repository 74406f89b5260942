# ResNet-34 (He et al. 2016). The names are torchvision's and timm's, so their weights load.
name: resnet34
input: {shape: [3, 224, 224]}
layers:
  - {type: convolution, name: conv1, num_output: 64, filter_shape: 7, stride: 2, padding: 3, bias: false}
  - &bn1 {type: batch_norm, name: bn1}
  - relu
  - {type: pooling, filter_shape: 3, stride: 2, padding: 1}
  - type: sequential
    name: layer1
    repeat: 3
    layers:
      - &block # the later blocks copy these keys, and replace the `layers`
        type: sequential
        residual: true
        layers:
          - &conv1 {type: convolution, name: conv1, num_output: 64, filter_shape: 3, padding: 1, bias: false}
          - *bn1
          - relu
          - &conv2 {<<: *conv1, name: conv2}
          - &bn2 {type: batch_norm, name: bn2}
        after: [relu]
  - type: sequential
    name: layer2
    layers:
      - <<: *block
        layers: [{<<: *conv1, num_output: 128, stride: 2}, *bn1, relu, {<<: *conv2, num_output: 128}, *bn2]
        shortcut:
          - type: sequential
            name: downsample
            layers: [&project {type: convolution, num_output: 128, filter_shape: 1, stride: 2, bias: false}, batch_norm]
      - &block2
        <<: *block
        layers: [{<<: *conv1, num_output: 128}, *bn1, relu, {<<: *conv2, num_output: 128}, *bn2]
      - *block2
      - *block2
  - type: sequential
    name: layer3
    layers:
      - <<: *block
        layers: [{<<: *conv1, num_output: 256, stride: 2}, *bn1, relu, {<<: *conv2, num_output: 256}, *bn2]
        shortcut:
          - type: sequential
            name: downsample
            layers: [{<<: *project, num_output: 256}, batch_norm]
      - &block3
        <<: *block
        layers: [{<<: *conv1, num_output: 256}, *bn1, relu, {<<: *conv2, num_output: 256}, *bn2]
      - *block3
      - *block3
      - *block3
      - *block3
  - type: sequential
    name: layer4
    layers:
      - <<: *block
        layers: [{<<: *conv1, num_output: 512, stride: 2}, *bn1, relu, {<<: *conv2, num_output: 512}, *bn2]
        shortcut:
          - type: sequential
            name: downsample
            layers: [{<<: *project, num_output: 512}, batch_norm]
      - &block4
        <<: *block
        layers: [{<<: *conv1, num_output: 512}, *bn1, relu, {<<: *conv2, num_output: 512}, *bn2]
      - *block4
  - {type: pooling, mode: average, global: true}
  - {type: linear, name: fc, output_size: 1000}
loss: cross_entropy
solver: {type: adamw, learning_rate: 0.001, schedule: cosine}
train: {epochs: 10, batch_size: 32}
