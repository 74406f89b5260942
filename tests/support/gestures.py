"""Generated gestures in the Soli file format. Only motion tells their class.

A blob starts anywhere and drifts in its class's direction, wrapping around the edges, so each
frame on its own looks the same in every class. No model can know the class in a first frame.
"""

import h5py
import numpy as np

SIDE, SPEED, RADIUS = 32, 3, 3


def write_gestures(folder, count, lengths=(32, 40), classes=4, seed=0):
    random = np.random.default_rng(seed)
    folder.mkdir()
    for number in range(count):
        label, frames = number % classes, random.integers(lengths[0], lengths[1] + 1)
        angle = 2 * np.pi * label / classes
        steps = SPEED * np.arange(frames)[:, None] * [np.sin(angle), np.cos(angle)]
        centers = random.uniform(0, SIDE, 2) + steps
        distances = (np.arange(SIDE) - centers[..., None] + SIDE / 2) % SIDE - SIDE / 2
        rows, columns = np.exp(-((distances / RADIUS) ** 2) / 2).transpose(1, 0, 2)
        blob = (rows[:, :, None] * columns[:, None, :]).reshape(frames, -1)
        with h5py.File(folder / f"{label}_0_{number}.h5", "w") as file:
            for channel in range(4):
                noise = random.normal(0, 0.05, blob.shape)
                file[f"ch{channel}"] = (blob * random.uniform(0.6, 1) + noise).astype(np.float32)
            file["label"] = np.full((frames, 1), label)
    return folder
