"""Kills training at random moments, resumes it, and compares the end with an unbroken run."""

import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import safetensors.numpy

from trainnet.models.model_file import load_model
from trainnet.training.checkpoint import TrainerState, load_checkpoint


def contents(run):
    """All that an unbroken run and a resumed one must share, bit for bit."""
    found = {"files": sorted(file.name for file in Path(run).iterdir())}
    for file in ("model", "checkpoint"):
        tensors = safetensors.numpy.load_file(Path(run, f"{file}.safetensors"))
        found |= {f"{file}: {name}": values.tobytes() for name, values in tensors.items()}
    rows = Path(run, "metrics.csv").read_text().splitlines()
    return found | {"metrics": [row.rpartition(",")[0] for row in rows]}  # without the seconds


def assert_same_run(ours, theirs):
    ours, theirs = contents(ours), contents(theirs)
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    assert not differing, differing


def assert_files_open(run):
    if (run / "model.safetensors").exists():
        load_model(run)
    if (run / "checkpoint.safetensors").exists():
        load_checkpoint(run / "checkpoint.safetensors")


def start(config, run, options):
    fresh = ["train", config, "--out", run, "--set", "train.checkpoint_seconds=1e-6"]
    arguments = ["resume", run] if (run / "config.yaml").exists() else fresh
    command = [sys.executable, "-m", "trainnet", *map(str, (*arguments, *options))]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def wait_for_training(process):
    for line in process.stderr:
        assert not line.startswith(b"error"), line
        if line.startswith(b"training"):
            return


def wait_for_a_save(run, process):
    while process.poll() is None and not any(run.glob(f".*.{process.pid}.partial")):
        time.sleep(1e-4)


def finish(process):
    said = process.communicate()[1]
    assert process.returncode == 0, said


def kill_at_random(process, run, chance, seconds):
    """As it writes its first file, at any moment of training, or in a later save."""
    where = chance.choice(["first write", "anywhere", "anywhere", "save", "save"])
    if where != "first write":
        wait_for_training(process)
        time.sleep(chance.uniform(0, seconds))
    if where != "anywhere":
        wait_for_a_save(run, process)
        time.sleep(chance.uniform(0, 0.002))
    process.kill()


def progress_of(run):
    file = run / "checkpoint.safetensors"
    return load_checkpoint(file).progress if file.exists() else TrainerState()


def survive(config, kills, options=(), seed=0):
    """In the working folder. Counts what the kills hit."""
    chance, hits, whole = random.Random(seed), Counter(), Path("unbroken")
    finish(start(config, whole, options))
    end = progress_of(whole)
    while hits["kills"] < kills:
        run, status = Path(f"run-{hits['runs']}"), None
        while status != 0:
            is_doomed = hits["kills"] < kills and progress_of(run).step < end.step
            with start(config, run, options) as process:
                if is_doomed:
                    kill_at_random(process, run, chance, end.train_seconds / 2)
                said = process.communicate()[1]
            status = process.returncode
            assert b"error" not in said, said
            assert status == 0 or is_doomed, status
            assert_files_open(run)
            hits["kills"] += status != 0
            hits["inside a save"] += any(run.glob(f".*.{process.pid}.partial"))
            hits["before the first checkpoint"] += progress_of(run).step == 0
        assert_same_run(run, whole)
        hits["runs"] += 1
    return hits
