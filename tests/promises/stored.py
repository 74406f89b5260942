"""What can be done with a stored run or sweep, as plain values that a release can record."""

import csv
import json
import signal
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
from safetensors import safe_open

import trainnet

FORMATS = Path(__file__).parent.parent / "formats"
_PATHS = ("run", "folder", "table", "config", "report", "file")


def header_of(file):
    with safe_open(file, "numpy") as opened:
        return json.loads(opened.metadata()["trainnet"])


def _cell(text):
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def rows_of(file):
    with Path(file).open(encoding="utf-8", newline="") as lines:
        return [{name: _cell(text) for name, text in row.items()} for row in csv.DictReader(lines)]


def steady(value, name=None):
    """Without timings and wording, and with paths as on any system."""
    if isinstance(value, dict):
        varying = ("seconds", "train_seconds", "warnings", "note")
        return {key: steady(item, key) for key, item in value.items() if key not in varying}
    if isinstance(value, list):
        return [steady(item) for item in value]
    return Path(value).as_posix() if name in _PATHS and isinstance(value, str) else value


@contextmanager
def ctrl_c():
    """Presses Ctrl-C as soon as training listens for it."""
    install, presses = signal.signal, [signal.SIGINT]

    def install_and_press(number, handler):
        before = install(number, handler)
        if number in presses and callable(handler):
            signal.raise_signal(presses.pop())
        return before

    with mock.patch("signal.signal", install_and_press):
        yield


def _arrays(inputs):
    kinds = {"x": np.float32, "lengths": np.int64, "series": str}
    return {name: np.array(values, kinds[name]) for name, values in inputs.items()}


def _in_python(run, inputs):
    model = trainnet.load(run)
    return {
        "classes": list(model.classes),
        "inputs": list(model.inputs),
        "test": json.loads(json.dumps(model.test("data.csv"))),
        "table": model.predict("new.csv").astype(object).map(_plain).to_dict("list"),
        "array": model.predict(**_arrays(inputs)).tolist(),
    }


def _plain(cell):
    return cell if isinstance(cell, int | float) else str(cell)


def _in_onnx(file, inputs):
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    metadata = session.get_modelmeta().custom_metadata_map
    return {
        "y": session.run(["y"], _arrays(inputs))[0].tolist(),
        "metadata": {name: json.loads(metadata[name]) for name in sorted(metadata)},
    }


def take(step, cli):
    """The result of one step of an `expected.json`, in the working folder."""
    if "command" in step:
        return steady(cli(*step["command"].split(), "--json").json)
    if "csv" in step:
        return steady(rows_of(step["csv"]))
    if "load" in step:
        return _in_python(step["load"], step["inputs"])
    return _in_onnx(step["onnx"], step["inputs"])
