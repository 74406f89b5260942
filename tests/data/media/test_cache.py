"""Pictures that are too many for memory train from a file, with the same result."""

import gc
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.media import save, write_shades
from trainnet.common import machine
from trainnet.data.media import cache
from trainnet.data.media.pictures import Fitter
from trainnet.training.job import read_job

NAMES = [f"d/{'ab'[number % 2]}/{number:02}.png" for number in range(40)]
CONFIG = "data: {source: images, path: d, missing: drop}\nlayers: [linear]\ntrain: {epochs: 2}"


@pytest.fixture
def folder(cli, monkeypatch, tmp_path):
    """Write pictures and their config, and return where their cache would go."""
    write_shades(NAMES)
    Path("d/a/cut.png").write_bytes(b"\x89PNG")
    Path("net.yaml").write_text(CONFIG)
    monkeypatch.setattr(cache, "home", lambda: tmp_path / "home")
    return tmp_path / "home"


def test_a_cache_trains_as_memory_does(cli, folder, monkeypatch):
    cli("train", "net.yaml", "--out", "in-memory")
    expected = cli("predict", "in-memory", "d").out
    assert not folder.exists()
    monkeypatch.setattr("trainnet.data.media.reading._MEMORY_FRACTION", 0)
    outcome = cli("train", "net.yaml", "--out", "cached")
    assert "too much for memory" in outcome.err
    assert "left out, 1 picture" in outcome.err
    assert cli("predict", "cached", "d").out == expected
    assert "cut.png" in cli("train", "net.yaml", "--set", "data.missing=error", status=2).err


def test_a_cache_is_used_again_until_something_changes(folder, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 500)  # the pixels take 960 bytes
    decoded = []
    decode = Fitter.__call__
    monkeypatch.setattr(Fitter, "__call__", lambda *both: decoded.append(1) or decode(*both))

    def opened():
        decoded.clear()
        gc.collect()  # Windows cannot replace a file that an earlier job still maps
        inputs = read_job(Path("net.yaml")).dataset.main.inputs
        assert isinstance(inputs, np.memmap)
        return np.array(inputs), len(decoded)

    first, count = opened()
    assert count == 41
    again, count = opened()
    assert count == 1  # the damaged one, for its error
    assert_array_equal(again, first)
    save(NAMES[0], np.arange(24, dtype=np.uint8).reshape(4, 6))
    assert_array_equal(opened()[0][0].ravel(), np.arange(24))
    (pixels,) = folder.glob("pictures/*/*.pixels")
    pixels.write_bytes(b"cut short")
    assert_array_equal(opened()[0][1:], first[1:])
    Path("net.yaml").write_text(CONFIG.replace("path: d", "path: d, depth: 16"))
    assert_array_equal(opened()[0][1:], first[1:] * 257.0)
    assert len(list(folder.glob("pictures/*/*"))) == 2


def test_files_of_one_size_and_date_are_told_apart_when_they_change_places(folder, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 500)
    first, second = Path("d/a/0.bmp"), Path("d/a/00.bmp")
    for shade, file in ((100, first), (200, second)):
        save(file, np.full((4, 6), shade, np.uint8))
        os.utime(file, (0, 0))

    def shades():
        gc.collect()
        inputs = read_job(Path("net.yaml")).dataset.main.inputs
        return [shade for shade in inputs[:, 0, 0, 0].tolist() if shade >= 100]

    assert shades() == [100, 200]
    aside = first.rename("aside")
    second.rename(first)
    aside.rename(second)
    assert shades() == [200, 100]


def test_the_samples_and_their_test_set_share_the_room_in_memory(folder, monkeypatch):
    for part in ("train", "test"):
        write_shades([name.replace("d/", f"parts/{part}/") for name in NAMES])
    Path("net.yaml").write_text(CONFIG.replace("path: d", "path: parts"))
    monkeypatch.setattr(machine, "free_memory", lambda: 2000)  # half of it holds one part
    dataset = read_job(Path("net.yaml")).dataset
    assert not isinstance(dataset.main.inputs, np.memmap)
    assert isinstance(dataset.test.inputs, np.memmap)


def test_a_disk_without_room_is_named_before_decoding(cli, folder, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 500)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    monkeypatch.setattr(Fitter, "__call__", pytest.fail)
    assert "TRAINNET_HOME" in cli("validate", "net.yaml", status=2).err
