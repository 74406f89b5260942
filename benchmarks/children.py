"""Runs a child process to its end, and measures its time and memory. Needs a POSIX system."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]  # where `python -m benchmarks.NAME` must start


class Finished(NamedTuple):
    output: bytes
    seconds: float
    peak_megabytes: float


def wait_for_peak_megabytes(process):
    """Wait until a process has ended without an error, and return its peak memory."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this command failed; run it to see why: {shlex.join(process.args)}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * bytes_per_unit / 1e6


def run_python(*arguments, folder):
    """Run Python with these arguments in `folder`, and measure it."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    output = process.stdout.read()
    peak = wait_for_peak_megabytes(process)
    return Finished(output, time.perf_counter() - began, peak)
