"""Generated pictures and sounds, in folders."""

from pathlib import Path

import numpy as np
from PIL import Image


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def write_shades(names):
    """Write a small grey picture for each name. Its shade is its place in the list."""
    for shade, name in enumerate(names):
        save(name, np.full((4, 6), shade, np.uint8))


def photo(random, side=72, tint=(0, 0, 0)):
    """Return smooth patches of many colours, as a photo has."""
    patches = Image.fromarray(random.integers(0, 200, (6, 6, 3), np.uint8))
    pixels = np.asarray(patches.resize((side, side), Image.Resampling.BICUBIC), np.int64)
    return np.clip(pixels + tint, 0, 255).astype(np.uint8)


def glide(random, rate, rises):
    """Return a noisy tone with overtones, whose pitch goes up or down. Its length varies."""
    count = int(rate * random.uniform(0.25, 0.4))
    pitch = random.uniform(250, 400) * np.geomspace(1, 2, count)[:: 1 if rises else -1]
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    tone = sum(np.sin(number * phase) / number for number in (1, 2, 3))
    return 0.2 * tone + 0.01 * (rate / 8000) ** 0.5 * random.standard_normal(count)
