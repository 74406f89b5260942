"""How long a loaded model takes for one sample, beside onnxruntime, and for a long forecast.

    python -m benchmarks.latency --backend native

Each model is trained for a few steps on generated data, and exported. Both sides run on one thread
and take turns. A time is the least, over the turns, of the mean of 20 calls.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose

import trainnet

CALLS = 20
TURNS = 300
STEPS = 4000
LSTM = [{"type": "rnn", "rnn_type": "lstm", "hidden_size": 32}, "linear"]
POOLING = {"type": "pooling", "filter_shape": 2}


def dense(size):
    return [{"type": "linear", "output_size": size}, "relu"]


def convolution(filters):
    return [{"type": "convolution", "num_output": filters, "filter_shape": 5}, "relu", POOLING]


# Each classifier's layers, and the shape of a sample.
CLASSIFIERS = {
    "MLP, 16-32-10": ([*dense(32), "linear"], (16,)),
    "MLP, 784-128-10": ([*dense(128), "linear"], (784,)),
    "CNN, 28 by 28": ([*convolution(8), *convolution(16), *dense(64), "linear"], (1, 28, 28)),
    "LSTM, 30 steps of 6": (LSTM, (30, 6)),
}


def trained(folder, config):
    config |= {"solver": "adam", "train": {"max_steps": 3}}
    return trainnet.train(config, out=folder / "run", threads=1).run


def classifier(folder, layers, shape):
    """Return a run, and a sample for it."""
    x = np.random.default_rng(0).standard_normal((400, *shape), np.float32)
    np.savez(folder / "data.npz", x=x, y=np.arange(len(x)) % 10)
    config = {"data": {"source": "arrays", "path": folder / "data.npz"}, "layers": layers}
    config["input"] = {"shape": shape, "sequence": layers is LSTM}
    return trained(folder, config), x[:1]


def forecaster(folder):
    """Return a run, and a window for it."""
    values = np.sin(np.arange(600, dtype=np.float32) / 4)
    pd.DataFrame({"y": values}).to_csv(folder / "data.csv", index=False)
    data = {"source": "series", "path": folder / "data.csv", "target": "y", "window": 24}
    return trained(folder, {"data": data, "layers": LSTM}), values[None, :24, None]


def microseconds(*functions):
    best = [np.inf] * len(functions)
    for _ in range(TURNS):
        for at, function in enumerate(functions):
            began = time.perf_counter()
            for _ in range(CALLS):
                function()
            best[at] = min(best[at], (time.perf_counter() - began) / CALLS * 1e6)
    return best


def compare(label, run, x, backend):
    model = trainnet.load(run, backend, threads=1)
    trainnet.export(run, f"{run}.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{run}.onnx", options)
    inputs = {"x": x}
    assert_allclose(model.predict(x), session.run(None, inputs)[0], rtol=1e-4, atol=1e-4)
    ours, theirs = microseconds(lambda: model.predict(x), lambda: session.run(None, inputs))
    print(f"{label:24}{ours:9.1f} us{theirs:11.1f} us{ours / theirs:8.2f}", flush=True)


def long_forecast(folder, run, backend):
    """Time the whole command. The first run may have to compile."""
    command = [sys.executable, "-m", "trainnet", "predict", run, folder / "data.csv"]
    command += ["--steps", str(STEPS), "--backend", backend]
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - began)
    print(f"predict --steps {STEPS}: {seconds[0]:.2f} s at first, then {min(seconds[1:]):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["native", "cuda"], default="native")
    backend = parser.parse_args().backend
    print(f"{'':24}{'trainnet':>12}{'onnxruntime':>14}{'ratio':>8}")
    for label, (layers, shape) in CLASSIFIERS.items():
        with tempfile.TemporaryDirectory() as name:
            compare(label, *classifier(Path(name), layers, shape), backend)
    with tempfile.TemporaryDirectory() as name:
        run, x = forecaster(Path(name))
        compare("LSTM, a window of 24", run, x, backend)
        long_forecast(Path(name), run, backend)


if __name__ == "__main__":
    main()
