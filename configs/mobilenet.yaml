# MobileNet (Howard et al. 2017). Each pair of convolutions filters every channel by itself, and then
# mixes the channels. To train it, write `data` in place of `input`, and remove `output_size`.
name: mobilenet
input: {shape: [3, 224, 224]}
layers:
  - {type: convolution, num_output: 32, filter_shape: 3, stride: 2, padding: 1, bias: false}
  - &norm {type: sequential, layers: [batch_norm, relu]}
  - &each {type: convolution, num_output: 32, groups: 32, filter_shape: 3, padding: 1, bias: false}
  - *norm
  - &mix {type: convolution, num_output: 64, filter_shape: 1, bias: false}
  - *norm
  - {type: sequential, layers: [{<<: *each, num_output: 64, groups: 64, stride: 2}, *norm, {<<: *mix, num_output: 128}, *norm]}
  - {type: sequential, layers: [{<<: *each, num_output: 128, groups: 128}, *norm, {<<: *mix, num_output: 128}, *norm]}
  - {type: sequential, layers: [{<<: *each, num_output: 128, groups: 128, stride: 2}, *norm, {<<: *mix, num_output: 256}, *norm]}
  - {type: sequential, layers: [{<<: *each, num_output: 256, groups: 256}, *norm, {<<: *mix, num_output: 256}, *norm]}
  - {type: sequential, layers: [{<<: *each, num_output: 256, groups: 256, stride: 2}, *norm, {<<: *mix, num_output: 512}, *norm]}
  - {type: sequential, layers: [{<<: *each, num_output: 512, groups: 512}, *norm, {<<: *mix, num_output: 512}, *norm], repeat: 5}
  - {type: sequential, layers: [{<<: *each, num_output: 512, groups: 512, stride: 2}, *norm, {<<: *mix, num_output: 1024}, *norm]}
  - {type: sequential, layers: [{<<: *each, num_output: 1024, groups: 1024}, *norm, {<<: *mix, num_output: 1024}, *norm]}
  - {type: pooling, mode: average, global: true}
  - {type: linear, name: out, output_size: 1000}
loss: cross_entropy
solver: {type: adamw, learning_rate: 0.001, schedule: cosine}
train: {epochs: 30, batch_size: 32}
