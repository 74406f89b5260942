"""The recipe of `trainnet mnist fast`, as one would write it in PyTorch. Prints its figures.

python -m benchmarks.mnist_fast_torch data/mnist_files cpu
"""

import argparse
import gzip
import json
import math
import time
from pathlib import Path

import torch
from torch import nn

BATCH = 256
RATE = 0.01
RISE = 0.3  # the fraction of the steps over which the rate rises
START = 1 / 25  # the first step's fraction of the rate


def read(folder, split, device):
    def values(name, header):
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header).to(device)

    return values("images-idx3", 16).view(-1, 1, 28, 28), values("labels-idx1", 8).long()


def one_cycle(progress):
    if progress < RISE:
        return 1 - (1 - START) * (1 + math.cos(math.pi * progress / RISE)) / 2
    return (1 + math.cos(math.pi * (progress - RISE) / (1 - RISE))) / 2


def scaled(images):
    return ((images / 255 - 0.1307) / 0.3081).to(memory_format=torch.channels_last)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds MNIST's four IDX files")
    parser.add_argument("device", choices=["cpu", "cuda"])
    options = parser.parse_args()
    device = options.device
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    images, labels = read(options.folder, "train", device)
    test_images, test_labels = read(options.folder, "t10k", device)
    network = nn.Sequential(
        *(nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 256), nn.ReLU(), nn.Linear(256, 10)),
    ).to(device, memory_format=torch.channels_last)
    batches = torch.randperm(len(images)).to(device).split(BATCH)
    optimizer = torch.optim.Adam(network.parameters(), RATE, betas=(0.7, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: one_cycle(i / len(batches)))
    began = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        outputs = network(scaled(images[batch]))
        nn.functional.cross_entropy(outputs, labels[batch], label_smoothing=0.1).backward()
        optimizer.step()
        schedule.step()
    if device == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    with torch.inference_mode():
        guesses = torch.cat([network(scaled(part)).argmax(1) for part in test_images.split(BATCH)])
    accuracy = (guesses == test_labels).float().mean().item()
    print(json.dumps({"train_seconds": seconds, "test": {"accuracy": accuracy}}))


if __name__ == "__main__":
    main()
