"""What differs on Windows: files that others hold, the encoding of pipes, and wildcards."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.support.files import blobs, write_job
from tests.support.kills import assert_same_run
from trainnet.cli.main import expand_wildcards
from trainnet.cli.progress import TrainingProgress
from trainnet.common import writing

SAVE_OFTEN = "--set", "train.checkpoint_seconds=1e-6"
windows_only = pytest.mark.skipif(os.name != "nt", reason="only Windows guards open files")


@contextmanager
def open_in_a_spreadsheet(path):
    """Others may read the file meanwhile, but not write or replace it."""
    import _winapi

    share_reading = 1
    handle = _winapi.CreateFile(
        path, _winapi.GENERIC_READ, share_reading, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def holding(name, monkeypatch, release_step):
    """Opens a file of the run as soon as it is there, and closes it at `release_step`."""
    held = open_in_a_spreadsheet(f"run/{name}")
    events = []

    def stepped(self, step, samples, loss):
        if not events and Path("run", name).exists():
            events.append(held.__enter__())
        elif len(events) == 1 and step >= release_step:
            events.append(held.__exit__(None, None, None))

    monkeypatch.setattr(TrainingProgress, "stepped", stepped)
    monkeypatch.setattr(writing, "_IN_USE_SECONDS", 0.02)
    return held


@windows_only
@pytest.mark.parametrize("name", ["metrics.csv", "model.safetensors", "checkpoint.safetensors"])
def test_training_goes_on_while_another_program_holds_a_file(name, cli, monkeypatch):
    cli("train", write_job(), "--out", "whole", *SAVE_OFTEN)
    holding(name, monkeypatch, release_step=54)
    said = cli("train", "net.yaml", "--out", "run", *SAVE_OFTEN).err
    assert said.count(f"{name}, as another program has it open") == 1
    assert_same_run("run", "whole")


@windows_only
def test_a_model_that_is_held_to_the_end_comes_back_from_the_checkpoint(cli, monkeypatch):
    cli("train", write_job(), "--out", "whole", *SAVE_OFTEN)
    with monkeypatch.context() as patch:
        held = holding("model.safetensors", patch, release_step=1000)
        said = cli("train", "net.yaml", "--out", "run", *SAVE_OFTEN, status=1).err
    assert "close it there, then go on with `trainnet resume run`" in said
    held.__exit__(None, None, None)
    cli("resume", "run")
    assert_same_run("run", "whole")


def test_a_pipe_gets_utf_8_whatever_the_locale(cli):
    x, y = blobs()
    labels = np.array(["żółw", "猫", "é"])[np.unique(y, return_inverse=True)[1]]
    cli("train", write_job(x, labels), "--out", "run")
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    environment = os.environ | ascii_locale | {"PYTHONIOENCODING": ""}
    inputs = "*.npz" if os.name == "nt" else "data.npz"
    command = [sys.executable, "-m", "trainnet", "predict", "run", inputs]
    lines = subprocess.check_output(command, env=environment).decode().splitlines()
    assert {line.split(",")[1] for line in lines[1:]} == set(labels)


def test_only_stars_and_question_marks_are_wildcards(monkeypatch):
    for name in ("b.csv", "a.csv", "c1.txt", "c[1].txt"):
        Path(name).touch()
    monkeypatch.setenv("d", "set")
    assert expand_wildcards(["*.csv", "c[1].t?t"]) == ["a.csv", "b.csv", "c[1].txt"]
    kept = ["c[1].txt", "*.png", "data.time_format=%d%m", "~"]
    assert expand_wildcards(kept) == kept
