"""Sources, splits, scalers and labels."""

import gzip
import hashlib
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.files import amounts, blobs, write_job
from tests.support.scores import approx_scores
from tests.support.trial import draft_of
from trainnet.common import machine
from trainnet.data.readers import mackey_glass
from trainnet.data.samples import fit_scalers, split_samples
from trainnet.models.model_file import load_model
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import check, read_job


def prepared(job):
    job = read_job(Path(job)) if isinstance(job, str | Path) else job
    scalers = fit_scalers(job.dataset, job.config)
    return scalers, split_samples(job.dataset, job.config, scalers)


def test_mnist_ships_whole():
    scalers, splits = prepared(shipped_config("linear"))
    assert {name: len(part) for name, part in splits.items()} == {"train": 60_000, "test": 10_000}
    assert_array_equal(splits["test"].targets[:5, 0], [7, 2, 1, 0, 4])
    assert splits["train"].raw_data.inputs.dtype == np.uint8
    assert_allclose(
        np.array([scalers.inputs.center, scalers.inputs.spread]) / 255,
        [[0.1307], [0.3081]],
        atol=1e-4,
    )


@pytest.mark.parametrize("tau", [17, 30.5])
def test_mackey_glass_solves_its_equation(tau):
    """Against Heun's method on a grid five times finer."""
    dt, lag = 0.01, round(tau * 100)
    x = [1.2] * (lag + 1)

    def slope(now, delayed):
        return 0.2 * delayed / (1 + delayed**10) - 0.1 * now

    for _ in range(20_000):
        first = slope(x[-1], x[-1 - lag])
        x.append(x[-1] + dt / 2 * (first + slope(x[-1] + dt * first, x[-lag])))
    assert_allclose(mackey_glass.integrate(200, tau), x[lag:-1:100], atol=1e-3)


def test_mackey_glass_has_the_same_bits_on_every_machine():
    series = mackey_glass.integrate(20_000, 17)
    assert hashlib.sha256(series.tobytes()).hexdigest().startswith("95bdd9c9e583f32f")


def test_series_windows_look_back_but_their_targets_stay_in_their_split():
    text = "data: {source: mackey_glass, length: 100, window: 7, lead: 3, horizon: 2}"
    scalers, splits = prepared(check(draft_of(f"{text}\nlayers: [flatten, linear]")))
    series = mackey_glass.integrate(100, 17)
    for name, (first, last) in {"train": (9, 69), "validation": (70, 84), "test": (85, 99)}.items():
        part = splits[name]
        truth = part.truth(part.ids)
        assert_array_equal([truth[0, 0, 0], truth[-1, 0, 1]], series[[first, last]])
        assert_array_equal(part.raw_data.samples(part.ids[:1])[0], series[first - 9 : first - 2])
        assert_allclose(part.targets[part.ids[0]], scalers.targets.apply(series[first]), rtol=1e-6)
    assert_allclose(scalers.inputs.center, series[:70].mean())


def test_a_table_sorted_by_class_gets_a_split_in_proportion():
    y = np.repeat([0, 1, 2], [120, 79, 1])
    _, splits = prepared(write_job(blobs()[0], y))
    counts = {name: np.bincount(y[part.ids], minlength=3).tolist() for name, part in splits.items()}
    assert counts == {"train": [84, 55, 1], "validation": [18, 12, 0], "test": [18, 12, 0]}
    assert sorted(np.concatenate([part.ids for part in splits.values()])) == list(range(200))


def test_only_the_splits_own_seed_decides_it():
    def test_ids(data="", rest=""):
        write_job(data=data)
        Path("net.yaml").write_text(Path("net.yaml").read_text().replace("epochs", f"{rest}epochs"))
        return prepared("net.yaml")[1]["test"].ids.tolist()

    assert test_ids() == test_ids(rest="seed: 5, ") != test_ids("split: {seed: 5}")
    assert test_ids("split: {shuffle: false}") == list(range(170, 200))
    assert test_ids("split: {train: 100, validation: 40, test: 3}") == [140, 141, 142]


@pytest.mark.parametrize("method", ["standard", "minmax"])
def test_scalers_see_training_rows_only(method):
    x, y = amounts()
    x[170:] *= 1000
    y[170:] *= 1000
    scalers, _ = prepared(write_job(x, y, f"normalize: {method}, split: {{shuffle: false}}"))
    for scaler, values in ((scalers.inputs, x[:140]), (scalers.targets, y[:140, None])):
        scaled = scaler.apply(values)
        found = (
            (scaled.mean(0), scaled.std(0))
            if method == "standard"
            else (scaled.min(0), scaled.max(0))
        )
        assert_allclose(found, np.repeat([[0], [1]], values.shape[1], 1), atol=1e-6)


def test_scalers_follow_the_input_shape():
    scalers, _ = prepared(
        write_job(rest="input: {shape: [2, 2]}", data="split: {validation: 0, test: 0}")
    )
    assert_allclose(scalers.inputs.center, blobs()[0].reshape(-1, 2, 2).mean((0, 2)), rtol=1e-5)


def test_constant_inputs_get_one_warning_and_no_nan(cli):
    x, y = blobs()
    x[:, 3] = 0.1
    outcome = cli("train", write_job(x, y), "--json", "--out", "run")
    assert outcome.err.count("warning") == 1
    assert outcome.json["test"]["accuracy"] > 0.9
    assert load_model(Path("run")).scalers.inputs.spread[3] == 1


@pytest.mark.parametrize(
    ("labels", "data", "rest", "classes"),
    [
        ([10, 2, 5], "", "", ("2", "5", "10")),
        (["b", "a", "C"], "", "", ("C", "a", "b")),
        ([1.0, 3.0, 2.0], "", "loss: cross_entropy", ("1", "2", "3")),
        ([1, 3, 2], "classes: [3, 2, 1, 0]", "", ("3", "2", "1", "0")),
        ([1, 3, 2], "", "loss: mse", None),
    ],
)
def test_labels(labels, data, rest, classes):
    y = np.array(labels)[np.arange(200) % 3]
    job = read_job(Path(write_job(blobs()[0], y, data, rest=rest)))
    assert job.config.facts.classes == classes
    if classes:
        written = [classes[number] for number in prepared(job)[1]["train"].targets[:3, 0]]
        assert written == [str(label).removesuffix(".0") for label in labels]


def test_a_few_whole_numbers_as_amounts_get_a_warning(cli):
    x, y = blobs()
    (warning,) = cli("validate", write_job(x, y.astype(float)), "--json").json["warnings"]
    assert "loss: cross_entropy" in warning["help"]


def idx_bytes(array):
    shape = np.array(array.shape, ">u4").tobytes()
    return bytes([0, 0, 8, array.ndim]) + shape + array.astype(np.uint8).tobytes()


def save_folder(x, y):
    Path("arrays").mkdir()
    np.save("arrays/X.npy", x)
    np.save("arrays/y.npy", y)
    return "arrays"


def save_idx(x, y):
    Path("idx").mkdir()
    Path("idx/train-images.idx3-ubyte").write_bytes(idx_bytes(x.reshape(-1, 2, 2)))
    Path("idx/train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx_bytes(y)))
    return "idx"


def save_as(dtype, order="C", column=False):
    def save(x, y):
        np.savez_compressed("other.npz", X=x.astype(dtype, order), Y=y[:, None] if column else y)
        return "other.npz"

    return save


@pytest.mark.parametrize(
    "save",
    [
        save_folder,
        save_idx,
        save_as("u1"),
        save_as(">f8"),
        save_as("f2", "F"),
        save_as("i8", column=True),
    ],
    ids=["npy", "idx", "bytes", "big-endian", "half-fortran", "long-column"],
)
def test_every_way_of_saving_trains_the_same(save, cli):
    x, y = blobs()
    x = np.clip(x, 0, 255).round()
    write_job(x, y, rest="input: {shape: [4]}")
    expected = cli("train", "net.yaml", "--json").json["test"]
    found = cli("train", "net.yaml", "--json", "--set", f"data.path={save(x, y)}").json["test"]
    assert found == approx_scores(expected, rel=1e-3)


def test_large_offsets_survive(cli):
    x, y = blobs()
    assert (
        cli("train", write_job(x.astype(float) + 1e12, y), "--json").json["test"]["accuracy"] > 0.9
    )


def test_npy_files_are_not_loaded():
    write_job()
    Path("net.yaml").write_text(
        Path("net.yaml").read_text().replace("data.npz", save_folder(*blobs()))
    )
    assert isinstance(read_job(Path("net.yaml")).dataset.main.inputs, np.memmap)


def with_nan():
    x, y = blobs()
    x[17, 2] = np.nan
    return {"x": x, "y": y}


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x_train": np.ones(3), "y": np.ones(3)}, "has no `x`; it holds `x_train`, `y`"),
        ({"x": np.ones((4, 2)), "y": np.ones(3)}, "`x` has 4 samples, but `y` has 3"),
        ({"x": np.ones((0, 2)), "y": np.ones(0)}, "holds no samples"),
        ({"x": np.array([[1], [1, 2]], object), "y": np.ones(2)}, "never unpickles"),
        ({"x": np.array(["a", "b"]), "y": np.ones(2)}, "not real numbers"),
        (with_nan(), "`x[17, 2]` is nan"),
        ({"x": np.ones((2, 3, 1)), "y": np.ones(2), "lengths": [2, 4]}, "`lengths[1]` is 4"),
        ({"x": np.ones((9, 2)), "y": np.ones(9, int)}, "every label"),
        ({"x": np.ones((2, 2)), "y": np.arange(2)}, "has 2 rows, but the split needs 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_are_named(arrays, words, cli):
    write_job()
    np.savez("data.npz", **arrays)
    (error,) = cli("validate", "net.yaml", "--json", status=2).json["errors"]
    assert words in error["message"]
    assert (error["file"], error["line"]) == ("net.yaml", 1)


def lying_npz():
    header, archive = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**4)}
    )
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("x.npy", header.getvalue())
        file.writestr("y.npy", header.getvalue())
    return archive.getvalue()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: good[: len(good) // 2],
        lambda _: b"<html>",
        lambda _: b"",
        lambda _: lying_npz(),
    ],
    ids=["cut off", "a web page", "empty", "a header that lies"],
)
def test_damaged_npz_files(spoil, cli):
    write_job()
    Path("data.npz").write_bytes(spoil(Path("data.npz").read_bytes()))
    assert "does not hold whole NumPy arrays" in cli("train", "net.yaml", status=2).err


@pytest.mark.parametrize("content", [b"<html>", idx_bytes(np.ones((200, 2, 2)))[:-1]])
def test_damaged_idx_files(content, cli):
    write_job()
    Path(save_idx(*blobs()), "train-images.idx3-ubyte").write_bytes(content)
    assert (
        "is not a whole IDX file"
        in cli("train", "net.yaml", "--set", "data.path=idx", status=2).err
    )


def test_data_larger_than_memory_is_refused_unread(cli, monkeypatch):
    write_job()
    monkeypatch.setattr(machine, "free_memory", lambda: 1024)
    monkeypatch.setattr(np.lib.format, "read_array", pytest.fail)
    assert "the limit is the 1.0 KiB that is free" in cli("train", "net.yaml", status=2).err


def test_mnist_files_are_the_originals():
    folder = Path(mackey_glass.__file__).parent.with_name("mnist_files")
    sums = {
        file.name[:10]: hashlib.md5(file.read_bytes()).hexdigest()[:8]
        for file in folder.glob("*.gz")
    }
    assert sums == {
        "train-imag": "f68b3c2d",
        "train-labe": "d53e105e",
        "t10k-image": "9fb629c4",
        "t10k-label": "ec29112d",
    }


@pytest.mark.parametrize(
    ("split", "sizes"),
    [
        ("train: 0.8, test: 0.2", [160, 0, 40]),
        ("train: 0.8, validation: 0.2", [160, 40, 0]),
        ("train: 0.8", [160, 20, 20]),
        ("train: 0.5", [100, 30, 30]),
        ("train: 150, test: 40", [150, 10, 40]),
    ],
)
def test_parts_left_out_take_what_is_left(split, sizes):
    job = read_job(Path(write_job(data=f"split: {{{split}}}")))
    assert list(job.dataset.sizes.values()) == sizes
    assert check(draft_of(job.config.to_yaml())).dataset.sizes == job.dataset.sizes


@pytest.mark.parametrize(("kind", "listed"), [(bool, "[true, false]"), (float, "[1.0, 0.0]")])
def test_classes_may_be_listed_as_the_data_has_them(kind, listed):
    y = (np.arange(200) % 2).astype(kind)
    _, splits = prepared(write_job(blobs()[0], y, f"classes: {listed}"))
    assert_array_equal(splits["train"].targets[:2, 0], [1, 0])


def test_targets_as_many_as_the_steps_are_not_taken_for_padding(cli):
    x, y, lengths = np.ones((200, 3, 1)), np.full((200, 3), 0.5), np.arange(200) % 3 + 1
    y[0, 2] = np.nan
    write_job(x, y, layers="[{type: rnn, hidden_size: 2}, linear]", lengths=lengths)
    assert "`y[0, 2]` is nan" in cli("validate", "net.yaml", status=2).err


@pytest.mark.parametrize(
    ("shape", "rest", "words"),
    [
        ((8, 8, 3), "", "numpy.moveaxis(x, -1, -3)"),
        ((8, 8, 3), "input: {shape: [3, 8, 8]}", "it does not swap axes"),
        ((8, 8), "", "`input: {shape: [1, 8, 8]}`"),
    ],
)
def test_images_without_leading_channels_get_a_hint(shape, rest, words, cli):
    layers = "[{type: convolution, num_output: 2, filter_shape: 3}, linear]"
    write_job(np.zeros((200, *shape)), blobs()[1], layers=layers, rest=rest)
    assert words in cli("validate", "net.yaml").err


def test_misnamed_lengths_get_a_warning(cli):
    write_job(seq_len=np.ones(200))
    assert "call it `lengths`" in cli("validate", "net.yaml").err


@pytest.mark.parametrize(
    ("path", "words"), [("~nobody9/x", "no file or folder"), ('"a\\0b"', "NUL character")]
)
def test_odd_paths_are_plain_errors(path, words, cli):
    assert words in cli("validate", write_job(), "--set", f"data.path={path}", status=2).err


def test_a_path_with_a_hash_is_whole(cli):
    write_job()
    Path("data.npz").rename("take #2.npz")
    cli("validate", "net.yaml", "--set", "data.path=take #2.npz")


@pytest.mark.parametrize(
    ("dtype", "order", "better"), [("float16", "C", "float32"), ("uint8", "F", "uint8")]
)
def test_a_folder_too_large_to_copy_says_how_to_save_it(dtype, order, better, cli, monkeypatch):
    Path("d").mkdir()
    x = (np.arange(40_000).reshape(200, 200) % 7).astype(dtype, order)
    np.save("d/x.npy", x)
    np.save("d/y.npy", np.arange(200) % 2)
    Path("net.yaml").write_text("data: {source: arrays, path: d}\nlayers: [linear]")
    monkeypatch.setattr("trainnet.common.machine.free_memory", lambda: 30_000)
    assert f"ascontiguousarray(x, '{better}')" in cli("validate", "net.yaml", status=2).err
    np.save("d/x.npy", np.ascontiguousarray(x, better))
    cli("validate", "net.yaml")
