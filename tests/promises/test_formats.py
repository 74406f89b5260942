"""Files that earlier versions wrote. Never make them anew: add a folder for each new version.

Each run was stopped inside an epoch. `expected.json` has what its own version made of it.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from safetensors import safe_open

from tests.promises.stored import FORMATS, header_of, rows_of
from tests.support.files import write_job

RUNS = sorted(file.parent for file in FORMATS.glob("*/*/model.safetensors"))
each_run = pytest.mark.parametrize("kept", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")


def test_the_current_versions_are_kept(cli):
    cli("train", write_job(), "--out", "run")
    files = Path("run").glob("*.safetensors")
    versions = {str(header_of(file)["version"]) for file in files}
    assert versions
    assert versions <= {folder.name for folder in FORMATS.iterdir()}


@each_run
def test_an_old_run_scores_predicts_and_resumes(kept, cli, backend_name):
    run, on = shutil.copytree(kept, "run"), ("--json", "--backend", backend_name)
    (data,), expected = kept.glob("data.*"), json.loads((kept / "expected.json").read_text())
    scores = cli("test", run, "--data", data, *on).json
    assert scores["loss"] == pytest.approx(expected["loss"], rel=1e-4)
    rows = cli("predict", run, data, *on).json["predictions"]
    for row, then in zip(rows[:3], expected["predictions"], strict=True):
        assert row == {
            key: pytest.approx(cell, rel=1e-4) if isinstance(cell, float) else cell
            for key, cell in then.items()
        }
    result = cli("resume", run, "--data", data, "--precision", "float32", *on).json
    assert (result["steps"], result["best_epoch"]) == (expected["steps"], expected["best_epoch"])
    losses = [row["train_loss"] for row in rows_of(Path(run, "metrics.csv"))]
    assert_allclose(losses, expected["train_losses"], rtol=2e-3)


@each_run
@pytest.mark.parametrize("kind", ["model", "checkpoint"])
def test_the_docs_are_enough_to_read_and_check_a_file(kept, kind):
    with safe_open(kept / f"{kind}.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["trainnet"])
        tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
    checksum = header.pop("checksum")
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, values in tensors.items():
        digest.update(f"{name}{list(values.shape)}".encode() + values.tobytes())
    assert (header["format"], checksum) == (kind, digest.hexdigest())
    docs = (FORMATS.parent.parent / "docs" / "files.md").read_text(encoding="utf-8")
    parts = (header.get(key) or {} for key in ("data", "columns", "scalers", "progress"))
    fields = [*header, *(field for part in parts for field in part)]
    assert [field for field in fields if f"`{field}`" not in docs] == []
