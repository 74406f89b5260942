"""Pictures keep their levels and their proportions, in training and in every way to predict."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import trainnet
from tests.support.media import photo, save
from trainnet.common.errors import DataError
from trainnet.data.media.pictures import Fitter, read_headers
from trainnet.training.job import read_job

TRAINING = "layers: [linear]\nsolver: {type: adam, learning_rate: 0.05}\ntrain: {epochs: 5}"


def deep_color_png(pixels):
    """Encode [height, width, 3] 16-bit values, which Pillow cannot."""

    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    header = struct.pack(">IIBBBBB", pixels.shape[1], len(pixels), 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def test_no_level_is_lost_and_no_picture_picks_its_own_scale(tmp_path):
    values = np.array([[0, 1, 255], [256, 1000, 65535]], np.uint16)
    for name, pixels in {"a.png": values, "b.tif": values // 257, "c.pgm": values}.items():
        save(tmp_path / name, pixels)
        assert_array_equal(Fitter((1, 2, 3), depth=16)(tmp_path / name)[0], pixels)
        assert_array_equal(Fitter((1, 2, 3))(tmp_path / name)[0], np.rint(pixels / 257))
    color = np.stack([values, values[::-1], values // 3], axis=2)
    (tmp_path / "d.png").write_bytes(deep_color_png(color))
    assert_array_equal(Fitter((3, 2, 3), depth=16)(tmp_path / "d.png"), color.transpose(2, 0, 1))
    save(tmp_path / "e.tif", values / np.float32(7) - 20)
    assert_array_equal(
        Fitter((1, 2, 3), depth=32)(tmp_path / "e.tif")[0], values / np.float32(7) - 20
    )
    with pytest.raises(DataError, match="counts as white"):
        Fitter((1, 2, 3))(tmp_path / "e.tif")
    headers = read_headers(sorted(tmp_path.iterdir()))
    assert [header.depth for header in headers.values()] == [16, 16, 16, 16, 32]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_the_size_is_that_of_the_upright_picture(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned to the right, so the first column is on top
    path = tmp_path / f"a.{suffix}"
    save(path, np.repeat(np.uint8([[255] * 8 + [0] * 24]), 16, axis=0), exif=exif)
    assert read_headers([path])[path].size == (32, 16)
    assert_allclose(Fitter((1, 32, 16))(path)[0, [2, 20]].mean(1), [255, 0], atol=9)


def test_the_middle_is_cut_from_the_resized_picture():
    picture = Image.fromarray(photo(np.random.default_rng(0), 150)[:101])
    expected = picture.resize((47, 32), Image.Resampling.BILINEAR).crop((10, 2, 38, 30))
    found = Fitter((3, 28, 28), resize=32)(picture).transpose(1, 2, 0)
    assert_allclose(found, np.asarray(expected, int), atol=1)


def test_sixteen_bits_in_a_narrow_range(cli):
    random = np.random.default_rng(0)
    for name, level in {"cool": 930, "warm": 1070}.items():
        for number in range(20):
            save(f"d/{name}/{number}.png", random.integers(level, level + 70, (2, 3), np.uint16))
    Path("net.yaml").write_text(f"data: {{source: images, path: d}}\n{TRAINING}")
    assert cli("train", "net.yaml", "--out", "run", "--json").json["test"]["accuracy"] == 1
    assert cli("test", "run", "--json").json["accuracy"] == 1
    model = trainnet.load("run")
    with Image.open("d/warm/0.png") as picture:
        assert_allclose(model.predict(picture), model.predict(np.asarray(picture)[None]), rtol=1e-5)
    assert list(model.predict(["d/warm/0.png", Path("d/cool/0.png")]).label) == ["warm", "cool"]


def test_stated_statistics_and_crops_hold_everywhere(cli):
    random = np.random.default_rng(0)
    for number in range(20):
        tint = (55, 0, 0) if number % 2 else (0, 0, 55)
        save(f"d/{number % 2}/{number}.png", photo(random, 20, tint)[: 12 + number % 3])
    keys = "size: [2, 3], resize: 4, mean: [0.5, 0.4, 0.3], deviation: 0.25"
    augment = "augment: {crop: 0.7, color: 0.2}"
    Path("net.yaml").write_text(f"data: {{source: images, path: d, {keys}, {augment}}}\n{TRAINING}")
    cli("train", "net.yaml", "--out", "run")
    cli("train", "net.yaml", "--out", "halves", "--epochs", 2)
    cli("resume", "halves", "--epochs", 5)
    model = trainnet.load("run")
    raw_data = read_job(Path("net.yaml")).dataset.main
    files = list(raw_data.keys[1])
    state = model._saved.state
    scaled = (raw_data.inputs / 255 - np.reshape([0.5, 0.4, 0.3], (3, 1, 1))) / 0.25
    powers = np.exp(scaled.reshape(20, -1) @ state["0.weight"].T + state["0.bias"])
    expected = powers / powers.sum(1, keepdims=True)
    pictures = [Image.open(file).copy() for file in files]
    assert_allclose(model.predict(pictures), expected, atol=1e-5)
    assert_array_equal(trainnet.load("halves").predict(pictures), model.predict(pictures))
    table = model.predict(files)
    assert list(table.file) == files
    assert_allclose(table.probability, expected.max(1), atol=1e-5)
    for wrong in ("data.mean=[124,116,104]", "data.resize=2", "data.deviation=[1,1]"):
        assert (
            wrong[5:].partition("=")[0] in cli("validate", "net.yaml", "--set", wrong, status=2).err
        )
    onnxruntime = pytest.importorskip("onnxruntime")
    cli("export", "run", "--output", "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    (found,) = session.run(None, {"x": raw_data.inputs.astype(np.float32)})
    assert_allclose(found, expected, atol=1e-5)
    assert '"resize": 4' in session.get_modelmeta().custom_metadata_map["pictures"]
