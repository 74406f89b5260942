"""`report` and `predict --plot`: the numbers that they show, and text that stays text."""

import csv
import re
from collections import Counter
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.support.files import amounts, blobs, write_job
from tests.support.jobs import write_pictures, write_sales
from tests.support.reports import ReportPage, words_in
from trainnet.workflows.report import charts

HOSTILE = "<script>$a_{$\x1b&amp;"
SHOWN = HOSTILE.replace("\x1b", r"\x1b")


def predicted(cli, *arguments):
    return list(csv.DictReader(cli("predict", "run", *arguments).out.splitlines()))


@pytest.fixture
def drawn(monkeypatch):
    """Collect the traces that get drawn over time."""
    traces, draw = [], charts.over_time
    monkeypatch.setattr(charts, "over_time", lambda axes, t: (traces.append(t), draw(axes, t)))
    return traces


def test_classes_agree_with_predict_and_mistakes_are_their_pictures(cli, backend_name):
    x, y = write_pictures()
    cli("train", "net.yaml", "--out", "run", "--backend", backend_name)
    outcome = cli("report", "run", "--data", "data.npz", "--json", "--backend", backend_name)
    assert Path(outcome.json["report"]) == Path("run/report.html")
    page = ReportPage("run")
    said = np.array([int(row["label"]) for row in predicted(cli, "data.npz")])
    pairs = Counter(zip(y, said, strict=True))
    assert page.rows["Confusion matrix"][1:] == [
        [str(truth), *(str(pairs[truth, guess] or "") for guess in range(3))] for truth in range(3)
    ]
    precision, recall = pairs[1, 1] / (said == 1).sum(), pairs[1, 1] / 33
    assert page.rows["Scores by class"][2][:4] == ["1", "33", f"{precision:.1%}", f"{recall:.1%}"]
    cli("predict", "run", "data.npz", "--output", "probabilities.npy")
    probabilities = np.load("probabilities.npy")
    worst = np.argsort(probabilities[np.arange(100), y] / probabilities.max(1))[0]
    assert_array_equal(Image.open(BytesIO(page.images["Worst mistakes"][0])), x[worst, 0])
    assert {"Loss", "training", "validation", "kept epoch"} <= words_in(page.images["Training"][0])
    assert page.rows["Layers"][2] == ["0", "convolution", "[4, 3, 3]", "40"]
    assert not re.search("https?:|href|url\\(", page.text)


def test_a_run_that_keeps_its_last_epoch_says_so(cli):
    x, y = blobs()
    config = write_job(x, np.random.default_rng(0).permutation(y))
    assert cli("train", config, "--json").json["best_epoch"] < 8
    cli("train", config, "--set", "train.keep_last=true", "--out", "run")
    cli("report", "run")
    assert "kept epoch 8" in ReportPage("run").text


def test_users_text_stays_text(cli):
    x, y = blobs()
    y = np.where(np.roll(y, 1) == 2, HOSTILE, np.where(y == 5, "plain", "other"))
    write_job(x, np.random.default_rng(0).permutation(y), rest="name: '</title><script>'")
    cli("train", "net.yaml", "--out", "run")
    cli("report", "run")
    page = ReportPage("run")
    assert "script" not in page.tags
    assert "\x1b" not in page.text
    assert page.rows["Scores by class"][1][0] == SHOWN


def test_a_report_does_not_grow_with_the_rows(cli):
    write_job(*amounts())
    cli("train", "net.yaml", "--out", "run")
    np.savez("many.npz", **dict(zip("xy", amounts(300_000), strict=True)))
    cli("report", "run", "--data", "many.npz")
    page = ReportPage("run")
    assert "on 300,000 samples" in page.text
    assert len(page.text) < 300_000
    assert {"model", "perfect", "naive"} <= words_in(
        page.images["Predictions against the truth"][0]
    )


def test_without_a_test_split_or_the_data_a_report_says_so(cli):
    write_job(data="split: {test: 0}")
    cli("train", "net.yaml", "--out", "run")
    cli("report", "run")
    assert "On the validation split" in ReportPage("run").text
    Path("data.npz").unlink()
    assert "--data FILE" in cli("report", "run", status=2).err  # it keeps the better report
    Path("run/report.html").unlink()
    assert "warning" in cli("report", "run").err
    assert "The model was not scored: there is no file" in ReportPage("run").text
    Path("run/metrics.csv").write_text("epoch,step\n1,x\n")
    assert "metrics.csv is damaged" in cli("report", "run", status=2).err
    assert "does not forecast" in cli("predict", "run", "x.npz", "--plot", "x.png", status=2).err


def test_many_series_are_shown_in_their_own_units(cli, drawn):
    write_sales(["north", HOSTILE, "東京"])
    scores = cli("train", "net.yaml", "--out", "run", "--json").json["test"]
    cli("report", "run")
    page = ReportPage("run")
    assert "script" not in page.tags
    for heading, parts in (("Error by horizon", "by_step"), ("Scores by series", "by_series")):
        shown = {row[0].replace(SHOWN, HOSTILE): float(row[1]) for row in page.rows[heading][1:]}
        assert shown == pytest.approx({k: s["rmse"] for k, s in scores[parts].items()}, rel=1e-3)
    assert "seasonal naive RMSE\n" in cli("test", "run").out
    words = set().union(*map(words_in, page.images["Forecast against the truth"]))
    assert {"truth", "forecast", "naive", "seasonal naive", "10% to 90%"} <= words
    assert any(word.startswith(f"{SHOWN}: 1 step ahead") for word in words)
    (trace,) = (trace for trace in drawn if trace.title.startswith("東京: 3 steps"))
    rows = [
        r for r in predicted(cli, "sales.csv", "--all") if (r["store"], r["step"]) == ("東京", "3")
    ]
    rows = rows[-len(trace.at) :]
    assert_array_equal(trace.at, [np.datetime64(row["day"]) for row in rows])
    lines = {"units": trace.forecast, "units_true": trace.truth, "units_p90": trace.band.high}
    for name, values in lines.items():
        assert_allclose(values, [float(row[name]) for row in rows], rtol=1e-4)
    assert_allclose(trace.naive["naive"][3:], trace.truth[:-3])
    assert_allclose(trace.naive["seasonal"][7:], trace.truth[:-7])

    cli("train", "net.yaml", "--set", "data.split.test=3", "--out", "short")
    cli("report", "short")
    (whole,) = (trace for trace in drawn if trace.title.startswith("東京: 3 steps at a time"))
    assert len(whole.truth) > len(whole.forecast) == 3
    assert whole.truth[-1] == pytest.approx(trace.truth[-1])


def test_a_plot_draws_what_predict_prints(cli, drawn):
    write_sales(["north", HOSTILE, "東京"])
    cli("train", "net.yaml", "--out", "run")
    rows = [r for r in predicted(cli, "sales.csv", "--plot", "plot.png") if r["store"] == "north"]
    (trace,) = (trace for trace in drawn if trace.title.startswith("north"))
    assert_array_equal(trace.at, [np.datetime64(row["day"]) for row in rows])
    assert_allclose(trace.band.low, [float(row["units_p10"]) for row in rows], rtol=1e-6)
    last_sale = Path("sales.csv").read_text(encoding="utf-8").splitlines()[100].split(",")
    assert trace.true_at[-1] == np.datetime64(last_sale[1])
    assert trace.truth[-1] == pytest.approx(float(last_sale[3]))
    assert Image.open("plot.png").format == "PNG"
    cli("predict", "run", "sales.csv", "--all", "--plot", "plot.svg")
    assert {f"{SHOWN}: 1 step ahead", "10% to 90%"} <= words_in(Path("plot.svg").read_bytes())
    for path, words in (("plot.doc", "ends in `.png`"), ("no/plot.png", "there is no folder")):
        assert words in cli("predict", "run", "sales.csv", "--plot", path, status=2).err
