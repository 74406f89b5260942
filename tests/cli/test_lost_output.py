"""A terminal or pipe that closes, or a full disk behind stdout, loses no work."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.files import write_job
from trainnet.common.signals import stop_signals
from trainnet.training.checkpoint import load_checkpoint
from trainnet.training.listener import SignalListener

TRAIN = [sys.executable, "-m", "trainnet", "train", "net.yaml", "--out", "run"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGHUP")


def saved_progress():
    return load_checkpoint(Path("run/checkpoint.safetensors")).progress


@pytest.fixture
def hangup_handler():
    """Sets what SIGHUP does, for this test and its children."""
    before = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, before)


def test_training_outlives_the_reader_of_its_output():
    write_job()
    command = [*TRAIN, "--epochs", "300"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as running:
        running.stdout.readline()
        running.stdout.close()
        assert running.wait(120) == 0
    assert saved_progress().epochs == 300


@posix_only
def test_a_terminal_that_closes_saves_the_run(hangup_handler):
    import fcntl
    import termios

    write_job()
    hangup_handler(signal.SIG_DFL)
    screen, terminal = os.openpty()
    running = subprocess.Popen(
        [*TRAIN, "--epochs", "1e8"],
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY),
    )
    os.close(terminal)
    try:
        shown = b""
        while b"samples/s" not in shown and b"epoch 25" not in shown:
            shown += os.read(screen, 4096)
        os.close(screen)
        assert running.wait(60) == 130
    finally:
        running.kill()
    assert saved_progress().step > 0


@posix_only
def test_a_repeated_hangup_waits_for_the_save_and_nohup_is_respected(hangup_handler):
    hangup_handler(lambda *_: pytest.fail("the hangup would have ended the process"))
    with SignalListener(stop_signals()) as listener:
        listener.started(None, Path())
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGHUP)
    assert listener.wants_stop
    hangup_handler(signal.SIG_IGN)
    with SignalListener(stop_signals()) as listener:
        listener.started(None, Path())
        signal.raise_signal(signal.SIGHUP)
    assert not listener.wants_stop


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_json_to_a_full_disk_is_a_plain_error():
    command = [sys.executable, "-m", "trainnet", "validate", write_job(), "--json"]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, timeout=60, check=False)
    assert done.returncode == 1
    assert done.stderr == b"error: cannot write the output: No space left on device\n"
