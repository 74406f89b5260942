"""What a release stored opens, gives that release's results, and goes on.

Each folder in `formats/FORMAT/RELEASE` is as the release left it, but for `expected.json`, which
has steps to take on a copy and the release's own result for each.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.promises.growth import differences
from tests.promises.interface import RECORDED
from tests.promises.stored import FORMATS, header_of, rows_of, take

KEPT = sorted(file.parent for file in FORMATS.glob("*/*/*/expected.json"))


def expected(kept):
    return json.loads((kept / "expected.json").read_text(encoding="utf-8"))


def label(kept):
    return f"{kept.parent.name}-{kept.name}"


def each(name):
    return pytest.mark.parametrize("kept", [kept for kept in KEPT if kept.name == name], ids=label)


def test_each_release_has_its_files():
    releases = [file.stem for file in RECORDED.glob("*.json")]
    assert releases
    for release in releases:
        names = {kept.name for kept in KEPT if kept.parent.name == release}
        assert names >= {"series", "classifier", "regression", "sequences", "interrupted", "sweep"}


@pytest.mark.parametrize(
    ("kept", "use"),
    [pytest.param(kept, use, id=f"{label(kept)}-{use}") for kept in KEPT for use in expected(kept)],
)
def test_stored_files_give_the_results_of_their_release(kept, use, cli):
    shutil.copytree(kept, ".", dirs_exist_ok=True)
    then = expected(kept)[use]
    for step in then["steps"]:
        now = take(step, cli)
        assert differences(step["result"], now, then["tolerance"]) == [], step.get("command")
    if use == "report":
        assert "</html>" in Path(now["report"]).read_text(encoding="utf-8")


@each("interrupted")
def test_the_interrupted_run_stopped_inside_a_later_epoch(kept):
    progress = header_of(kept / "run" / "checkpoint.safetensors")["progress"]
    assert progress["step"] > progress["history"][-1]["step"]


@each("sweep")
def test_a_sweep_goes_on_in_its_folder_and_keeps_its_trials(kept, cli):
    """The new trials are not compared, since their values are Optuna's to draw."""
    shutil.copytree(kept, ".", dirs_exist_ok=True)
    (folder,) = Path("runs").iterdir()
    (winner,) = folder.glob("trial-*")
    before = rows_of(folder / "trials.csv")
    result = cli("sweep", "net.yaml", "--trials", len(before) + 2, "--json").json
    assert (Path(result["folder"]), result["trials"]) == (folder, len(before) + 2)
    after = {row["trial"]: row for row in rows_of(folder / "trials.csv")}
    assert sorted(after) == list(range(len(before) + 2))
    for row in before:
        del row["rank"]
        assert differences(row, after[row["trial"]], 1e-6) == []
    assert result["best"]["value"] <= before[0]["validation_loss"] * (1 + 1e-6)
    for run in (winner, result["best"]["run"]):
        cli("predict", run, "new.csv")


@pytest.mark.parametrize(
    "now",
    [
        {"rows": [{"label": "a", "p": 0.501}]},
        {"rows": [{"label": "a", "p": float("nan")}]},
        {"rows": [{"label": "a", "p": None}]},
        {"rows": [{"label": "b", "p": 0.5}]},
        {"rows": [{"label": "a"}]},
        {"rows": []},
    ],
)
def test_only_rounding_and_new_fields_pass_for_the_same_result(now):
    then = {"rows": [{"label": "a", "p": 0.5}]}
    assert differences(then, {"rows": [{"label": "a", "p": 0.500001, "new": 1}]}, 1e-4) == []
    assert differences(then, now, 1e-4)
