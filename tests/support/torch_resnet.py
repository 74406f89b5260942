"""ResNet in plain PyTorch calls, on a state dict with torchvision's and timm's names."""

import torch
from torch.nn import functional


def resnet_features(state, x):
    """Return what the last layer takes. The state's names tell which blocks there are."""

    def unit(x, conv, norm, stride=1):
        weight = state[f"{conv}.weight"]
        x = functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(state[f"{norm}.{name}"] for name in names))

    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({name[:8] for name in state if name.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        strides = [1, stride, 1] if f"{block}.conv3.weight" in state else [stride, 1]
        y = x
        for number, own in enumerate(strides, 1):
            y = unit(
                y if number == 1 else y.relu(), f"{block}.conv{number}", f"{block}.bn{number}", own
            )
        if f"{block}.downsample.0.weight" in state:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3))


def resnet_logits(state, x):
    with torch.no_grad():
        return functional.linear(resnet_features(state, x), state["fc.weight"], state["fc.bias"])
