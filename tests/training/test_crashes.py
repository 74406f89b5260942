"""Kills, full disks, rival processes and damaged files lose nothing."""

import errno
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.support.files import write_job
from tests.support.kills import assert_files_open, assert_same_run, survive
from trainnet.backends.cache import KernelCache
from trainnet.common.errors import ModelFileError
from trainnet.models.model_file import load_model

COMMAND = [sys.executable, "-m", "trainnet"]
SAVE_OFTEN = "--set", "train.checkpoint_seconds=1e-6"


def test_kills_at_random_moments(cli, backend_name):
    config = Path(write_job())
    cli("train", config, "--backend", backend_name)
    config.write_text(config.read_text().replace("epochs: 8", "epochs: 50"))
    assert survive(config, 3, ("--backend", backend_name))["kills"] == 3


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_disk_that_fills_at_each_write_in_turn(call, cli, monkeypatch):
    options = "train", write_job(), "--epochs", 2, *SAVE_OFTEN, "--out"
    cli(*options, "whole")
    real = getattr(os, call)
    for allowed in count():
        run = Path(f"run-{allowed}")
        calls = iter(range(allowed))

        def fill_up(*arguments, calls=calls):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, fill_up)
            outcome = cli(*options, run, status=None)
        if outcome.status == 0:
            break
        assert (outcome.status, "free some space" in outcome.err) == (1, True)
        assert not list(run.glob(".*"))
        assert_files_open(run)
        assert (f"trainnet resume {run}" in outcome.err) == bool(allowed)
        cli(*(["resume"] if allowed else options), run)
        assert_same_run(run, "whole")
    assert allowed > 6


def test_a_write_that_the_system_cuts_short(cli):
    resource = pytest.importorskip("resource")
    cli("train", write_job(), "--epochs", 60, "--out", "whole")
    cli("train", "net.yaml", "--epochs", 2, "--out", "run")
    limit = Path("run/checkpoint.safetensors").stat().st_size + 500  # its history grows
    done = subprocess.run(
        [*COMMAND, "resume", "run", "--epochs", "60", *SAVE_OFTEN],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        check=False,
    )
    assert (done.returncode, b"cannot write" in done.stderr) == (1, True)
    assert_files_open(Path("run"))
    cli("resume", "run")
    assert_same_run("run", "whole")


def test_a_folder_in_use_is_refused_until_its_process_dies(cli):
    cli("train", write_job(), "--epochs", 1, "--out", "run")
    command = [*COMMAND, "resume", "run", "--epochs", "1e8"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        try:
            epochs = (line for line in running.stderr if line.startswith("epoch"))
            next(epochs), next(epochs)  # a save lies between them
            assert "another process is training in run" in cli("resume", "run", status=2).err
            assert "already holds a run" in cli("train", "net.yaml", "--out", "run", status=2).err
            cli("test", "run")
        finally:
            running.kill()
    assert Path("run/.lock").exists()
    assert "the new total" in cli("resume", "run", "--epochs", 1, status=2).err
    assert not list(Path("run").glob(".*"))


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_trains(code, cli, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    Path("run").mkdir()
    Path("run/.lock").touch()  # as a killed process leaves it
    cli("train", write_job(), "--epochs", 1, "--out", "run")
    assert Path("run/model.safetensors").exists()
    assert not list(Path("run").glob(".*"))


def test_processes_that_race_for_a_cold_cache_and_a_folder_then_a_damaged_cache():
    def trained(*folders):
        running = [
            subprocess.Popen(
                [*COMMAND, "train", "net.yaml", "--out", folder],
                env=os.environ | {"TRAINNET_HOME": "home"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            for folder in folders
        ]
        return sorted((p.communicate()[1].count(b"compiling"), p.returncode) for p in running)

    write_job(layers="[linear]")
    # A process that starts late finds the folder taken before it has compiled anything.
    assert trained("cold", "cold") in ([(1, 0), (1, 2)], [(0, 2), (1, 0)])
    assert trained("warm") == [(0, 0)]
    entry = min(Path("home/kernels/native").iterdir(), key=lambda file: file.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:-9])
    assert trained("mended") == [(1, 0)]
    assert_same_run("cold", "warm")
    assert_same_run("mended", "warm")


def test_a_home_that_cannot_be_written_still_trains(cli, monkeypatch):
    cli("train", write_job(), "--out", "whole")
    Path("file").touch()
    monkeypatch.setenv("TRAINNET_HOME", "file/home")  # unlike a read-only folder, it stops root too
    KernelCache("native").store("key", b"code")
    assert KernelCache("native").load("key") is None
    cli("train", "net.yaml", "--out", "run")
    assert_same_run("run", "whole")


def test_no_flipped_bit_or_cut_gets_past_the_checks(cli):
    cli("train", write_job(), "--out", "run")
    good = Path("run/model.safetensors").read_bytes()
    file = Path("spoilt.safetensors")
    original = load_model(Path("run"))
    flipped = (
        good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :]
        for at in range(0, len(good), 5)
    )
    for content in (*flipped, *(good[:size] for size in range(0, len(good), 53))):
        file.write_bytes(content)
        try:
            model = load_model(file)
        except ModelFileError:
            continue
        assert model.to_bytes() == original.to_bytes()  # such as `1e-5` that became `1E-5`
