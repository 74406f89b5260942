"""The recipe of `trainnet mnist fast`, as one would write it in PyTorch. Prints its figures.

python -m benchmarks.mnist_fast_torch data/mnist_files cpu
"""

import gzip
import json
import math
import sys
import time
from pathlib import Path

import torch
from torch import nn

BATCH, RATE, RISE, START = 256, 0.01, 0.3, 1 / 25
FOLDER, DEVICE = Path(sys.argv[1]), sys.argv[2]


def read(split):
    def values(name, header):
        content = gzip.decompress((FOLDER / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header).to(DEVICE)

    return values("images-idx3", 16).view(-1, 1, 28, 28), values("labels-idx1", 8).long()


def one_cycle(progress):
    if progress < RISE:
        return 1 - (1 - START) * (1 + math.cos(math.pi * progress / RISE)) / 2
    return (1 + math.cos(math.pi * (progress - RISE) / (1 - RISE))) / 2


def scaled(images):
    return ((images / 255 - 0.1307) / 0.3081).to(memory_format=torch.channels_last)


def main():
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    (images, labels), (test_images, test_labels) = read("train"), read("t10k")
    network = nn.Sequential(
        *(nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 256), nn.ReLU(), nn.Linear(256, 10)),
    ).to(DEVICE, memory_format=torch.channels_last)
    batches = torch.randperm(len(images)).to(DEVICE).split(BATCH)
    optimizer = torch.optim.Adam(network.parameters(), RATE, betas=(0.7, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: one_cycle(i / len(batches)))
    began = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        outputs = network(scaled(images[batch]))
        nn.functional.cross_entropy(outputs, labels[batch], label_smoothing=0.1).backward()
        optimizer.step()
        schedule.step()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    with torch.inference_mode():
        guesses = torch.cat([network(scaled(part)).argmax(1) for part in test_images.split(BATCH)])
    accuracy = (guesses == test_labels).float().mean().item()
    print(json.dumps({"train_seconds": seconds, "test": {"accuracy": accuracy}}))


if __name__ == "__main__":
    main()
