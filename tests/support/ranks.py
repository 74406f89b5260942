"""Starts ranks on this machine, with nothing listening on a real network."""

import importlib.util
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

TRAINNET = [sys.executable, "-m", "trainnet"]


def program(name):
    """MPICH's, from this environment."""
    found = shutil.which(name, path=Path(sys.executable).parent)
    if not found or not importlib.util.find_spec("mpi4py"):
        pytest.skip(f'no mpi4py and {name}: pip install ".[mpi]"')
    return found


def mpiexec(ranks, *arguments):
    """gforker starts local processes only. Unlike the default launcher, it opens no port."""
    return [program("mpiexec.gforker"), "-n", str(ranks), *TRAINNET, *map(str, arguments)]


@contextmanager
def started(command, **variables):
    """Leaves no process behind, even when a test fails."""
    local_only = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | local_only | variables
    with subprocess.Popen(command, text=True, env=environment, **pipes) as job:
        try:
            yield job
        finally:
            if job.poll() is None:
                for process in [*psutil.Process(job.pid).children(recursive=True), job]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def finished(command, status=0, **variables):
    """stdout and stderr."""
    with started(command, **variables) as job:
        out, err = job.communicate(timeout=200)
    assert job.returncode == status, err
    return out, err


def rank_of(job, rank):
    children = psutil.Process(job.pid).children(recursive=True)
    return next(child for child in children if child.environ().get("PMI_RANK") == str(rank))


def _default_launcher():
    """It listens on every address, so it only runs in namespaces."""
    launcher, tools = program("mpiexec.hydra"), ("unshare", "nsenter", "ip")
    if not all(map(shutil.which, tools)):
        pytest.skip(f"network namespaces need Linux with {', '.join(tools)}")
    probe = ["unshare", "--map-root-user", "--net", "ip", "link", "add", "type", "veth"]
    if (tried := subprocess.run(probe, capture_output=True, text=True, check=False)).returncode:
        pytest.skip(f"no network namespaces here: {tried.stderr.strip()}")
    return launcher


def default_mpiexec(ranks, *arguments):
    """The one that users get. Unlike gforker, it fails when a rank is killed."""
    offline = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up; exec "$@"',
        "-",
    ]
    launcher = [_default_launcher(), "-hosts", "127.0.0.1", "-n", str(ranks)]
    return [*offline, *launcher, *TRAINNET, *map(str, arguments)]


def on_two_hosts(*arguments):
    script = Path(__file__).with_name("two_hosts.sh")
    return ["bash", str(script), _default_launcher(), *TRAINNET, *map(str, arguments)]
