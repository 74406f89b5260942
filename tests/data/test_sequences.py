"""The `.ts` and Soli readers."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_array_equal

from tests.support import backends
from tests.support.scores import approx_scores
from trainnet.models.devices import open_backend
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import read_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer

HEADER = "# Two channels.\n@problemName Tiny\n@equalLength false\n@classLabel true 2 10\n@data\n"
ROWS = "1,2,3:4,5,6:10\n7.5,8:-9,1e1:2\n0:1:2\n"


def job_for(text, keys="", encoding="utf-8"):
    Path("a.ts").write_bytes(text.encode(encoding))
    data = f"source: sequences, path: a.ts, split: {{validation: 0, test: 0}}, {keys}"
    Path("net.yaml").write_text(
        f"data: {{{data}}}\nlayers: [{{type: rnn, hidden_size: 5}}, linear]"
    )
    return Path("net.yaml")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + ROWS, "utf-8"),
        ((HEADER + ROWS).replace("\n", "\r\n\r\n"), "utf-8-sig"),
        ((HEADER.upper() + ROWS).replace(",", " , ").replace(":", " : ").rstrip(), "utf-16"),
        ("Café, a title\n% and a comment\n" + HEADER + ROWS, "cp1252"),
        (HEADER + "1,2,3:4,5,6:10\n7.5,8,?:-9,10,NaN:2\n0,?,?:1,?,?:2\n", "utf-8"),
        (
            HEADER + "(0,1),(1,2),(2,3):(0,4),(1,5),(2,6):10\n7.5,8:-9,10:2\n(12:00,0):(12:00,1):2",
            "utf-8",
        ),
    ],
    ids=["clean", "windows", "loose", "title", "padded", "time stamps"],
)
def test_every_spelling_of_a_ts_file(text, encoding):
    job = read_job(job_for(text, encoding=encoding))
    main = job.dataset.main
    assert_array_equal(
        main.inputs,
        [[[1, 4], [2, 5], [3, 6]], [[7.5, -9], [8, 10], [0, 0]], [[0, 1], [0, 0], [0, 0]]],
    )
    assert (main.lengths.tolist(), main.targets.tolist()) == ([3, 2, 1], [10, 2, 2])
    assert (job.config.classes, job.config.input.shortest) == (("2", "10"), 1)


def test_regression_targets_and_word_labels():
    amounts = read_job(job_for(HEADER.replace("@classLabel true 2 10", "@targetLabel true") + ROWS))
    assert (amounts.config.loss.type, amounts.dataset.main.targets.tolist()) == ("mse", [10, 2, 2])
    words = HEADER.replace("2 10", "up 07") + "1:up\n2:07\n"
    assert read_job(job_for(words)).config.classes == ("07", "up")


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("1,?,3:4,5,6:2", "step 2 of channel 1 is `?`"),
        ("1,2:4,inf:2", "step 2 of channel 2 is `inf`"),
        ("1,2,3:4,5:2", "have 2 and 3 steps"),
        ("1,2:2", "1 channel, the first 2"),
        ("1,2:3,4:7", "`7` is not listed"),
        ("1,2:3,4", "is the file cut off"),
    ],
)
def test_a_bad_line_is_pointed_at(row, words, cli):
    (error,) = cli("validate", job_for(HEADER + ROWS + row), "--json", status=2).json["errors"]
    assert words in error["message"]
    assert (Path(error["file"]).name, error["line"]) == ("a.ts", 9)


def test_max_length_keeps_the_first_steps_and_warns():
    job = read_job(job_for(HEADER + ROWS, "max_length: 2"))
    assert_array_equal(job.dataset.main.inputs[0], [[1, 4], [2, 5]])
    assert "1 longer sequence" in job.config.warnings[0].message


def test_a_long_table_is_cut_to_max_length_and_padded_with_each_last_step():
    ids = "aaaaabccc"
    rows = (f"{name},{row},{10 * row}" for row, name in enumerate(ids))
    Path("t.csv").write_text("\n".join(["id,x,y", *rows]))
    Path("net.yaml").write_text(
        "data: {source: sequences, path: t.csv, id: id, target: y, max_length: 3,\n"
        "  split: {validation: 0, test: 0}}\n"
        "layers: [{type: rnn, hidden_size: 2, output: sequence}, linear]"
    )
    main = read_job(Path("net.yaml")).dataset.main
    assert_array_equal(main.lengths, [3, 1, 3])
    assert_array_equal(main.inputs[..., 0], [[0, 1, 2], [5, 5, 5], [6, 7, 8]])
    assert_array_equal(main.targets, 10 * main.inputs)


def test_a_test_file_with_longer_sequences(cli):
    Path("b.ts").write_text(HEADER + "1,2,3,4,5:4,5,6,7,8:10\n")
    config = job_for(HEADER + ROWS, "test_path: b.ts")
    trained = cli("train", config, "--out", "run", "--json").json["test"]
    assert cli("test", "run", "--data", "b.ts", "--json").json == approx_scores(
        {"ok": True, **trained}
    )


@pytest.fixture
def gestures():
    pytest.importorskip("h5py", reason="Soli files need h5py")
    from tests.support.gestures import write_gestures

    return lambda *arguments, **keys: write_gestures(Path("gestures"), *arguments, **keys)


def test_the_soli_config_has_the_workloads_layers():
    workload = Path(__file__).parents[2] / "benchmarks" / "workloads" / "soli.yaml"
    ours, theirs = (yaml.safe_load(path.read_text()) for path in (shipped_config("soli"), workload))
    assert ours["layers"] == theirs["layers"]


def test_the_soli_network_learns_motion_on_cuda(gestures, cli):
    backends.guarded("cuda")  # the CPU takes minutes over this; benchmarks/recipes.py runs it
    options = "--set", f"data.path={gestures(800)}", "--backend", "cuda", "--json"
    assert cli("train", shipped_config("soli"), *options).json["test"]["accuracy"] > 0.95


def test_a_soli_run_is_on_one_device_and_scores_real_frames(gestures, cli, backend_name):
    folder, backend = gestures(20, lengths=(2, 5)), open_backend(backend_name)
    settings = Override("data.path", str(folder)), Override("train.epochs", "4")
    job = read_job(shipped_config("soli"), settings)
    trainer = Trainer(job, backend, TrainingListener())
    scores = trainer.run(Path("run")).test
    losses = [row["train_loss"] for row in trainer.progress.history]
    assert losses[-1] < losses[0]
    buffers = trainer.engine.buffers | trainer.stepper.sources
    for op in job.plan.ops:
        assert all(buffers[tensor.name].owner is backend for tensor in op.tensors().values())
    ((ids, outputs),) = trainer.tester.forward.outputs(job.dataset.split.test)
    main = job.dataset.main
    hits = [(outputs[n].argmax(1) == main.targets[i])[: main.lengths[i]] for n, i in enumerate(ids)]
    assert scores["accuracy"] == pytest.approx(np.concatenate(hits).mean())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ch2": None}, "there is no `ch2`"),
        ({"ch1": np.ones((3, 1000))}, "`ch1` is [3, 1000], not [3, 1024]"),
        ({"label": [0.5, 1, 1]}, "not a whole number"),
        ({"ch0": np.full((3, 1024), np.nan)}, "not finite"),
        ({"label": "link"}, "not an array stored in this file"),
        ({}, "not a whole HDF5 file"),
    ],
)
def test_a_bad_soli_file_is_named(change, words, gestures, cli):
    import h5py

    path = gestures(8, lengths=(3, 3)) / "1_0_5.h5"
    with h5py.File(path, "a") as file:
        for name, values in change.items():
            del file[name]
            if values is not None:
                is_link = isinstance(values, str)
                file[name] = h5py.ExternalLink("0_0_0.h5", "label") if is_link else values
    if not change:
        path.write_bytes(path.read_bytes()[:3000])
    error = cli("validate", shipped_config("soli"), "--set", "data.path=gestures", status=2).err
    assert words in error
    assert "1_0_5.h5" in error
