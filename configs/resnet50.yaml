# ResNet-50 (He et al. 2016). The names are torchvision's and timm's, so their weights load.
name: resnet50
input: {shape: [3, 224, 224]}
layers:
  - {type: convolution, name: conv1, num_output: 64, filter_shape: 7, stride: 2, padding: 3, bias: false}
  - &bn1 {type: batch_norm, name: bn1}
  - relu
  - {type: pooling, filter_shape: 3, stride: 2, padding: 1}
  - type: sequential
    name: layer1
    layers:
      - type: sequential
        residual: true
        layers:
          - &conv1 {type: convolution, name: conv1, num_output: 64, filter_shape: 1, bias: false}
          - *bn1
          - relu
          - &conv2 {<<: *conv1, name: conv2, filter_shape: 3, padding: 1}
          - &bn2 {type: batch_norm, name: bn2}
          - relu
          - &conv3 {<<: *conv1, name: conv3, num_output: 256}
          - &bn3 {type: batch_norm, name: bn3}
        shortcut:
          - type: sequential
            name: downsample
            layers: [&project {type: convolution, num_output: 256, filter_shape: 1, bias: false}, batch_norm]
        after: [relu]
      - &block # the later blocks copy these keys, and replace the `layers`
        type: sequential
        residual: true
        layers: [*conv1, *bn1, relu, *conv2, *bn2, relu, *conv3, *bn3]
        after: [relu]
      - *block
  - type: sequential
    name: layer2
    layers:
      - <<: *block
        layers: [{<<: *conv1, num_output: 128}, *bn1, relu, {<<: *conv2, num_output: 128, stride: 2}, *bn2, relu,
                 {<<: *conv3, num_output: 512}, *bn3]
        shortcut: [{type: sequential, name: downsample, layers: [{<<: *project, num_output: 512, stride: 2}, batch_norm]}]
      - &block2
        <<: *block
        layers: [{<<: *conv1, num_output: 128}, *bn1, relu, {<<: *conv2, num_output: 128}, *bn2, relu,
                 {<<: *conv3, num_output: 512}, *bn3]
      - *block2
      - *block2
  - type: sequential
    name: layer3
    layers:
      - <<: *block
        layers: [{<<: *conv1, num_output: 256}, *bn1, relu, {<<: *conv2, num_output: 256, stride: 2}, *bn2, relu,
                 {<<: *conv3, num_output: 1024}, *bn3]
        shortcut: [{type: sequential, name: downsample, layers: [{<<: *project, num_output: 1024, stride: 2}, batch_norm]}]
      - &block3
        <<: *block
        layers: [{<<: *conv1, num_output: 256}, *bn1, relu, {<<: *conv2, num_output: 256}, *bn2, relu,
                 {<<: *conv3, num_output: 1024}, *bn3]
      - *block3
      - *block3
      - *block3
      - *block3
  - type: sequential
    name: layer4
    layers:
      - <<: *block
        layers: [{<<: *conv1, num_output: 512}, *bn1, relu, {<<: *conv2, num_output: 512, stride: 2}, *bn2, relu,
                 {<<: *conv3, num_output: 2048}, *bn3]
        shortcut: [{type: sequential, name: downsample, layers: [{<<: *project, num_output: 2048, stride: 2}, batch_norm]}]
      - &block4
        <<: *block
        layers: [{<<: *conv1, num_output: 512}, *bn1, relu, {<<: *conv2, num_output: 512}, *bn2, relu,
                 {<<: *conv3, num_output: 2048}, *bn3]
      - *block4
  - {type: pooling, mode: average, global: true}
  - {type: linear, name: fc, output_size: 1000}
loss: cross_entropy
solver: {type: adamw, learning_rate: 0.001, schedule: cosine}
train: {epochs: 10, batch_size: 32}
