# A transformer over patches of a series, after PatchTST (Nie et al. 2023). The convolution makes one
# step of every 16 rows, so attention compares 41 patches and not 336 rows. Here it forecasts the
# Mackey-Glass series.
name: patch-transformer
data: {source: mackey_glass, window: 336, horizon: 96}
layers:
  - {type: convolution, name: patches, num_output: 64, filter_shape: 16, stride: 8}
  - position
  - type: sequential
    name: encoder
    repeat: 3
    layers:
      - type: sequential
        residual: true
        layers: [layer_norm, {type: attention, heads: 4}]
      - type: sequential
        residual: true
        layers: [layer_norm, {type: linear, output_size: 128}, gelu, {type: linear, output_size: 64}]
  - layer_norm
  - flatten
  - {type: linear, name: out}
loss: mse
solver: {type: adamw, learning_rate: 0.001, schedule: cosine}
train: {epochs: 10, batch_size: 64}
