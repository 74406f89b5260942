"""Records a release: its interface, and runs and a sweep with what it makes of them.

With the released commit installed, on Linux or macOS:

    python -m tests.promises.record

It adds `promises/interfaces/RELEASE.json` and `formats/FORMAT/RELEASE/`, and never replaces them.
"""

import io
import json
import os
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import numpy as np

import trainnet
from tests.promises import examples, interface
from tests.promises.stored import FORMATS, ctrl_c, header_of, rows_of, take
from trainnet.cli.main import main

NEUTRAL = Path("/tmp/trainnet-data")  # runs hold the absolute path of their data
SCORING, TRAINING = 1e-4, 2e-3  # tolerances; training amplifies another processor's rounding


def cli(*arguments, status=0):
    """Like the tests' fixture of this name."""
    out, err, found = io.StringIO(), io.StringIO(), 0
    words = ["trainnet", *map(str, arguments)]
    with mock.patch("sys.argv", words), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            found = stop.code
    assert status in (None, found), err.getvalue()
    outcome = SimpleNamespace(status=found)
    with suppress(ValueError):
        outcome.json = json.loads(out.getvalue())
    return outcome


def as_text(value, indent=""):
    """JSON with a line for each small thing, so that releases compare well in a diff."""
    text, inner = json.dumps(value), indent + " "
    if len(text) <= 140 or not isinstance(value, dict | list):
        return text
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_text(item, inner) for item in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(name)}: {as_text(item, inner)}" for name, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _interrupt():
    """Each Ctrl-C lets one step through. Ends two steps into the third epoch."""

    def stop(*arguments):
        with ctrl_c():
            cli(*arguments, status=130)
        return header_of("run/checkpoint.safetensors")["progress"]

    progress = stop("train", "net.yaml", "--out", "run")
    while len(progress["history"]) < 2 or progress["step"] < progress["history"][1]["step"] + 2:
        progress = stop("resume", "run")
    assert len(progress["history"]) == 2
    assert progress["target_count"], "the run stopped between two epochs"


def _train(name):
    """Gives the run's folder."""
    if name == "sweep":
        with mock.patch("socket.gethostname", return_value="host"):  # the journal names it
            return cli("sweep", "net.yaml", "--trials", 3, "--json").json["best"]["run"]
    if name == "interrupted":
        _interrupt()
    else:
        cli("train", "net.yaml", "--out", "run")
    return "run"


def _inputs(name, run):
    shape = {"series": (2, 4), "sequences": (2, 3)}.get(name, (2,))
    width = len(trainnet.load(run).inputs)
    x = np.random.default_rng(0).random((*shape, width))
    if name == "series":
        x[..., 0] += [[25], [250]]
    elif name != "sequences":
        x[:, :2] *= 100
    others = {"series": {"series": ["north", "south"]}, "sequences": {"lengths": [3, 2]}}
    return {"x": x.round(2).tolist(), **others.get(name, {})}


def _uses(name, run):
    """Lists of steps. Each list starts from the files as they were stored."""

    def commands(*lines):
        return [{"command": line} for line in lines]

    inputs, metrics = _inputs(name, run), {"csv": f"{run}/metrics.csv"}
    uses = {
        "test": commands(
            f"test {run} --data data.csv", f"test {run}/checkpoint.safetensors --data data.csv"
        ),
        "predict": commands(f"predict {run}/model.safetensors new.csv"),
        "report": commands(f"report {run} --data data.csv"),
        "export": [
            *commands(f"export {run} --output model.onnx"),
            {"onnx": "model.onnx", "inputs": inputs},
        ],
        "load": [{"load": run, "inputs": inputs}],
        "config": commands(f"validate {run}/config.yaml --set data.path=data.csv"),
        "resume": [
            *commands(f"resume {run} --data data.csv", f"test {run}", f"resume {run} --epochs 6"),
            metrics,
            *commands(f"predict {run} new.csv"),
        ],
    }
    if name == "series":
        uses["predict"] += commands("predict run new.csv --all")
    if name == "sweep":
        folder = Path(run).parent
        uses["sweep"] = [
            *commands("sweep net.yaml --trials 3"),
            {"csv": f"{folder}/trials.csv"},
            *commands(f"validate {folder}/best.yaml --set data.path=data.csv"),
        ]
        assert len(rows_of(folder / "trials.csv")) == 3
    return uses


def _store(name, kept):
    """Trains in the neutral folder, and then uses copies elsewhere, as the tests will."""
    NEUTRAL.mkdir()
    try:
        with chdir(NEUTRAL):
            examples.write(name)
            run = _train(name)
            uses = _uses(name, run)
        shutil.copytree(NEUTRAL, kept)
    finally:
        shutil.rmtree(NEUTRAL)
    expected = {}
    for use, steps in uses.items():
        with TemporaryDirectory() as folder, chdir(folder):
            shutil.copytree(kept, ".", dirs_exist_ok=True)
            expected[use] = {
                "tolerance": TRAINING if use == "resume" else SCORING,
                "steps": [step | {"result": take(step, cli)} for step in steps],
            }
    (kept / "expected.json").write_text(as_text(expected) + "\n")


def _require_calls(commands):
    lines = [f"trainnet {line} " for calls in interface.CALLS.values() for line in calls]
    for name in (name for name, flags in commands.items() if "--json" in flags):
        if not any(line.startswith(f"{name} ") for line in lines):
            sys.exit(f"add a call of `{name}` to `interface.CALLS`, so that its JSON is recorded")


def record():
    release = version("trainnet")
    listing = interface.RECORDED / f"{release}.json"
    if listing.exists() or any(FORMATS.glob(f"*/{release}")):
        sys.exit(f"{release} is recorded already")
    os.environ.pop("TRAINNET_BACKEND", None)
    with TemporaryDirectory() as folder, chdir(folder):
        found, kept = interface.describe(cli), Path("kept").absolute()
        _require_calls(found["commands"])
        for name in examples.CONFIGS:
            _store(name, kept / name)
        newest = max(header_of(file)["version"] for file in kept.rglob("*.safetensors"))
        shutil.copytree(kept, FORMATS / str(newest) / release)
    listing.parent.mkdir(exist_ok=True)
    listing.write_text(as_text(found) + "\n")


if __name__ == "__main__":
    record()
