"""`init`, `predict` and `test --data` on separate samples: table rows, arrays and pictures."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageOps

from tests.support.files import LAYERS, amounts, blobs, write_job
from tests.support.sales import sales
from tests.support.tables import daily, long_table, predicted, write_config
from trainnet.models.model_file import load_model
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import read_job

SMALL = (
    f"layers: {LAYERS}\nsolver: {{type: adam, learning_rate: 0.03}}\ntrain: {{batch_size: 16}}\n"
)


def table_of(labels):
    x, y = blobs()
    return pd.DataFrame(x, columns=list("abcd")).assign(units=np.array(labels)[y // 5])


@pytest.mark.parametrize(
    "labels", [["b", "a", "C"], [1, 10, 2], ["007", "08", "9"], ["None", "x", "y"]]
)
def test_labels_come_back_as_written(labels, cli):
    table = table_of(labels).sort_values("units")
    cli("train", write_config(table, "", "table", SMALL + "loss: cross_entropy"), "--out", "run")
    table[["d", "c", "b", "a"]].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";")
    rows = [line.split(",") for line in cli("predict", "run", "new.csv").out.splitlines()]
    assert rows[0] == ["row", "label", "probability"]
    assert (
        np.mean([row[1] == str(label) for row, label in zip(rows[1:], table.units, strict=True)])
        > 0.95
    )
    cli("predict", "run", "new.csv", "--output", "p.npy")
    assert_allclose(np.load("p.npy").max(1), [float(row[2]) for row in rows[1:]], rtol=1e-6)
    assert_allclose(np.load("p.npy").sum(1), 1)
    assert cli("test", "run", "--data", "data.csv", "--json").json["samples"] == 200


def test_text_stays_text(cli):
    table = table_of(["=cmd|'/c calc'!A1", "\x1b[2J[bold]<b>", "-1"])
    table = table.rename(columns={"a": "@a\x1b[31m", "b": "b: #{"})
    table.to_csv("data.csv", index=False)
    outcomes = [
        cli("init", "data.csv", "--set", "data.features=['b: #{', c, d]"),
        cli("train", "net.yaml", "--out", "run", "--epochs", 30),
    ]
    outcomes.append(cli("predict", "run", "data.csv"))
    assert set(predicted(outcomes[-1]).label) == {"'=cmd|'/c calc'!A1", "\\x1b[2J[bold]<b>", "-1"}
    outcomes.append(cli("init", "data.csv", "--target", "@a\x1b[31m", "-o", "amount.yaml"))
    outcomes.append(cli("train", "amount.yaml", "--out", "amount", "--epochs", 1))
    outcomes.append(cli("predict", "amount", "data.csv"))
    assert outcomes[-1].out.startswith("row,'@a\\x1b[31m\n")
    assert not any("\x1b" in outcome.out + outcome.err for outcome in outcomes)


def test_amounts_come_back_in_their_units_and_dropped_rows_show(cli, backend_name):
    x, y = amounts()
    table = pd.DataFrame(x, columns=list("abcd")).assign(row=y)
    config = write_config(table, "target: row, missing: drop", "table", SMALL)
    cli("train", config, "--out", "run", "--epochs", 30, "--backend", backend_name)
    table.loc[3, "b"] = np.nan
    table.drop(columns="row").to_csv("new.csv", index=False)
    outcome = cli("predict", "run", "new.csv", "--backend", backend_name)
    found = predicted(outcome)
    assert list(found.row_[:4]) == [0, 1, 2, 4]
    assert "dropped 1 row" in outcome.err
    assert np.abs(found.row - y[found.row_]).mean() < y.std() / 8


def test_arrays_need_no_targets(cli):
    cli("train", write_job(), "--out", "run")
    x, y = blobs()
    np.save("x.npy", x)
    np.savez("x.npz", x=x)
    np.savetxt("x.csv", x, delimiter=",")
    found = [predicted(cli("predict", "run", f"x.{kind}")) for kind in ("npy", "npz", "csv")]
    assert (found[0].label == y).mean() > 0.95
    for other in found[1:]:
        assert_allclose(other, found[0], rtol=1e-5)
    both = cli("predict", "run", "x.npy", "x.csv", "--json").json
    assert (both["rows"], both["predictions"][200]["file"]) == (400, "x.csv")


@pytest.mark.parametrize("policy", ["drop", "fill"])
def test_gaps_in_arrays(policy):
    x, y = blobs()
    x[[0, 5], 1], x[7, 2] = np.nan, -200
    job = read_job(Path(write_job(x, y, f"missing: {policy}, missing_values: -200")))
    expected = pd.DataFrame(x).replace(-200, np.nan)
    assert_array_equal(
        job.dataset.main.inputs, (expected.ffill() if policy == "fill" else expected).dropna()
    )


@pytest.mark.parametrize("per_step", [False, True])
def test_a_long_table_from_init_to_predict(per_step, cli):
    table, lengths = long_table(per_step)
    table.to_csv("data.csv", index=False)
    assert "sequences" in cli("init", "data.csv", "--target", "kind").out
    smaller = ["--set", "layers.lstm.hidden_size=5"] if per_step else ["--members", 1]
    cli("train", "net.yaml", "--out", "run", *smaller, "--epochs", 150)
    table.drop(columns="kind").to_csv("new.csv", index=False)
    found = predicted(cli("predict", "run", "new.csv"))
    assert_array_equal(found.run, np.repeat(np.arange(60), lengths if per_step else 1))
    assert (
        found.label == (table if per_step else table[table.t == 0]).kind.to_numpy()
    ).mean() > 0.9


def choices(cli, table, *options):
    table.to_csv("data.csv", index=False)
    Path("net.yaml").unlink(missing_ok=True)
    outcome = cli("init", "data.csv", *options)
    return read_job(Path("net.yaml")).config, outcome.out + outcome.err


def test_init_reads_a_series(cli):
    table = daily(400)
    table.loc[[9, 99], "temp"] = -9999
    config, words = choices(cli, table, "--target", "UNITS", "--horizon", 14)
    data = config.data
    assert (data.source, data.time, data.window, data.horizon, data.season) == (
        "series",
        ("date",),
        21,
        14,
        7,
    )
    assert (data.missing, data.missing_values, data.calendar) == ("fill", ("-9999",), ("weekday",))
    for said in (
        "84 days",
        "14 days",
        "-9999 looks like a stand-in for a gap, in 2 cells of `temp`",
    ):
        assert said in words
    assert config.train.refit
    before = Path("net.yaml").read_bytes()
    assert "never overwrites" in cli("init", "data.csv", status=2).err
    assert Path("net.yaml").read_bytes() == before


def test_init_reads_many_series_and_their_future(cli):
    table, _ = sales(stores=5, days=200, ahead=2)
    config, _ = choices(cli, table, "--target", "units", "--every", "1d", "--quantiles")
    assert (config.data.id, config.data.known, config.data.resample.every) == (
        ("store",),
        ("promo",),
        "1d",
    )
    assert config.loss.quantiles == (0.1, 0.5, 0.9)
    config, _ = choices(cli, table.dropna(), "--quantiles", "5,95")
    assert (config.data.target, config.data.known) == (("units",), ())
    assert config.loss.quantiles == (0.05, 0.5, 0.95)
    assert "# known: [promo]" in Path("net.yaml").read_text()


def test_init_tells_tables_from_series(cli):
    days = np.random.default_rng(0).integers(0, 900, 200).astype("datetime64[D]")
    config, _ = choices(cli, table_of([1, 2, 3]).assign(joined=days), "--target", "units")
    assert (config.data.source, config.classes) == ("table", ("1", "2", "3"))
    config, _ = choices(cli, daily()[["units"]].assign(units=np.arange(120.0) ** 1.5))
    assert (config.data.source, config.data.relative) == ("series", True)
    wave = np.sin(np.arange(200) / 5)
    lags = pd.DataFrame({f"b{lag}": np.roll(wave, lag) for lag in range(5)}).rename(
        columns={"b0": "Target"}
    )
    config, _ = choices(cli, lags)
    assert (config.data.features, config.input.axes) == (("b4", "b3", "b2", "b1"), (4, 1))


def test_init_copies_a_shipped_config(cli):
    assert "your `data`" in cli("init", "--from", "mobilenet", "--output", "bare.yaml").out
    assert "your `data`" not in cli("init", "--from", "lenet", "--output", "mine.yaml").out
    assert Path("mine.yaml").read_text() == shipped_config("lenet").read_text()


@pytest.fixture(scope="module")
def digits():
    test = read_job(shipped_config("linear")).dataset.test
    return test.inputs[:60, 0], test.targets[:60]


def test_init_sees_pixel_columns(digits, cli):
    np.savetxt("data.csv", np.column_stack([digits[1], digits[0].reshape(60, -1)]), "%d", ",")
    cli("init", "data.csv")
    config = read_job(Path("net.yaml")).config
    assert (config.data.target, config.input.axes, config.loss.type) == (
        ("0",),
        (1, 28, 28),
        "cross_entropy",
    )


def photo(pixels):
    """Blue ink, off centre, on paper that is lit from one side."""
    page = Image.new("L", (900, 600))
    page.paste(Image.fromarray(pixels).resize((330, 330), Image.Resampling.BICUBIC), (500, 60))
    light = np.linspace(0.7, 1, 900)[:, None]
    tinted = np.asarray(ImageOps.colorize(page, (240, 235, 220), (20, 30, 120)))
    return Image.fromarray((tinted * light).astype(np.uint8))


def clear(pixels):
    picture = Image.new("RGBA", (112, 112))
    picture.putalpha(Image.fromarray(pixels).resize((112, 112), Image.Resampling.BICUBIC))
    return picture


def scan(pixels):
    """With a speck, and a dark edge."""
    page = np.pad(255 - np.kron(pixels, np.ones((8, 8), np.uint8)), 88, constant_values=255)
    page[20:24, 370:374] = page[:, :2] = 0
    return Image.fromarray(page)


def plot(pixels):
    """White on black, on a white page."""
    panel = np.kron(pixels, np.ones((12, 12), np.uint8))
    return Image.fromarray(np.pad(panel, [(50, 60), (140, 120)], constant_values=255))


def test_pictures_of_digits(digits, cli):
    digits = [part[:20] for part in digits]
    cli("mnist", "linear", "--epochs", 1, "--out", "run")
    np.save("x.npy", digits[0])
    expected = predicted(cli("predict", "run", "x.npy")).label
    for end, make in {
        "png": Image.fromarray,
        "bmp": lambda pixels: Image.fromarray(255 - pixels),
        "tif": lambda pixels: Image.fromarray(pixels.astype(np.uint16) * 257),
        "JPG": photo,
        "webp": clear,
        "gif": scan,
        "pgm": plot,
    }.items():
        Path(end).mkdir()
        for number, pixels in enumerate(digits[0]):
            make(pixels).save(f"{end}/{number:02}.{end}")
        outcome = cli("predict", "run", end)
        found = predicted(outcome)
        assert found.file[3] == str(Path(end, f"03.{end}"))
        assert (found.label == expected).mean() >= (1 if end in ("png", "bmp", "tif") else 0.9)
        assert ("inverted" in outcome.err) == (end not in ("png", "tif", "pgm"))
    pen = Image.new("RGB", (1000, 1000), "white")
    ImageDraw.Draw(pen).ellipse((300, 200, 680, 800), outline="black", width=5)
    pen.save("pen.png")
    assert predicted(cli("predict", "run", "pen.png")).label[0] == 0
    np.savetxt("rows.csv", np.column_stack([digits[1], digits[0].reshape(20, -1)]), "%d", ",")
    accuracy = cli("test", "run", "--data", "rows.csv", "--json").json["accuracy"]
    assert accuracy == (expected == digits[1]).mean()


def write_pictures(folder="pictures"):
    random = np.random.default_rng(0)
    for channel, name in enumerate(("red", "green")):
        Path(folder, name).mkdir(parents=True)
        for number in range(20):
            pixels = random.integers(0, 100, (10 + number % 2, 14, 3), np.uint8)
            pixels[..., channel] += 100
            Image.fromarray(pixels).save(
                Path(folder, name, f"{number}.{['png', 'jpg'][number % 2]}")
            )
    Path(folder, "red", "Thumbs.db").write_bytes(b"x")
    Path(folder, "red", "._0.png").write_bytes(b"x")
    Path("net.yaml").write_text(f"data: {{source: images, path: pictures, size: [2, 3]}}\n{SMALL}")


def test_a_folder_of_pictures(cli, backend_name):
    write_pictures()
    outcome = cli("train", "net.yaml", "--out", "run", "--json", "--backend", backend_name)
    assert outcome.json["test"]["accuracy"] == 1
    assert "Thumbs.db" in outcome.err
    assert read_job(Path("net.yaml")).dataset.main.inputs.dtype == np.uint8
    assert load_model(Path("run")).config.input.axes == (3, 2, 3)
    found = predicted(cli("predict", "run", "pictures/red/1.jpg", "pictures/green"))
    assert list(found.label) == ["red"] + ["green"] * 20
    assert cli("test", "run", "--data", "pictures", "--json").json["samples"] == 40


def test_train_and_test_folders(cli):
    for part in ("train", "test"):
        write_pictures(f"pictures/{part}")
    assert read_job(Path("net.yaml")).dataset.sizes == {"train": 34, "validation": 6, "test": 40}
    shutil.rmtree("pictures/test/green")
    Path("pictures/test/red").rename("pictures/seg_test")  # no classes in it, so no labels
    Path("pictures/train").rename("pictures/seg_train")
    assert read_job(Path("net.yaml")).dataset.sizes == {"train": 28, "validation": 6, "test": 6}


def png_claiming(side):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(b"\0" * 9)[:-6])
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (png_claiming(9000), "more than 64,000,000 pixels"),
        (png_claiming(2_000_000), "more than 64,000,000 pixels"),
        (png_claiming(500), "cut off"),
        (b"<html>", "cut off, damaged or of another kind"),
    ],
    ids=["large", "huge", "lying", "no picture"],
)
def test_bad_pictures_are_named(content, words, cli):
    write_pictures()
    Path("pictures/green/bad.png").write_bytes(content)
    error = cli("validate", "net.yaml", status=2).err
    assert words in error
    assert "bad.png" in error


def test_init_finds_series_that_have_no_times(cli):
    table, _ = sales(stores=4, days=200)
    config, _ = choices(cli, table.drop(columns="date"), "--horizon", 7)
    assert (config.data.id, config.data.season) == (("store",), 7)
