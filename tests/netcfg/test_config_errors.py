"""Each bad config in `config_errors/` has its whole report beside it.

After changing a message, run `pytest tests/test_config_errors.py --update-snapshots` and read
the difference.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

FOLDER = Path(__file__).with_name("config_errors")
SMALL = "input: {shape: [4]}\nlayers: [{type: linear, output_size: 1}]\n"


@pytest.fixture
def snapshot(request):
    def compare(name, text):
        path = FOLDER / f"{name}.txt"
        if request.config.getoption("--update-snapshots"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return compare


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_report(path, cli, snapshot):
    shutil.copy(path, "net.yaml")
    outcome = cli("validate", "net.yaml", status=None)
    snapshot(path.stem, outcome.err)
    report = cli("validate", "net.yaml", "--json", status=outcome.status).json
    assert outcome.status == (0 if report["ok"] else 2)
    assert len(report["errors"]) == outcome.err.count("error: ")
    assert len(report["warnings"]) == outcome.err.count("warning: ")
    for item in report["errors"] + report["warnings"]:
        assert f"--> {item['file']}:{item['line']}:{item['column']}\n" in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_give_the_same_report(encoding, newline, cli, snapshot):
    text = (FOLDER / "swapped-stride.yaml").read_text() + "# café\n"
    Path("net.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    snapshot("swapped-stride", cli("validate", "net.yaml", status=2).err)


def test_another_encoding_is_named(cli, snapshot):
    Path("net.yaml").write_bytes(f"{SMALL}# café\n".encode("cp1252"))
    snapshot("not-unicode", cli("validate", "net.yaml", status=2).err)


def test_a_model_file_as_the_config(cli, snapshot):
    safetensors.numpy.save_file({"w": np.ones(1 << 19, np.float32)}, "model.safetensors")
    snapshot("model-as-config", cli("train", "model.safetensors", status=2).err)


def test_juices_file_option_points_to_out(cli, snapshot):
    snapshot("juice-file", cli("rnn", "train", "--file=NetworkOut.juice", status=2).err)


def test_mistakes_on_the_command_line(cli, snapshot):
    settings = ["--set", "layers.pol.stride=2", "--set", "train.epoch=3", "-l", "fast", "-b", "0"]
    settings += ["--set", "train.shufle=null", "--set", "train.seed="]
    snapshot("command-line", cli("mnist", "conv", *settings, status=2).err)


def bomb(levels):
    rows = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 [1]", *rows])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("data: {source: mackey_glass, length: 2e9}\nlayers: [linear]", "at most 10,000,000"),
        (SMALL + "#" * (1 << 20), "1 MiB"),
        ("layers: " + "[" * 100_000, "32 levels"),
        ("a: &a " + "[" * 20 + "]" * 20 + "\nb: " + "[" * 20 + "*a" + "]" * 20, "32 levels"),
        (bomb(30), "100,000 nodes"),
        ("input: {shape: [4]}\nlayers:\n" + "- relu\n" * 1001, "1,000 layers"),
        ("layers: [{type: sequential, repeat: 1e9, layers: [relu]}]", "1,000 layers"),
        ("layers: [{type: rnn, hidden_size: 2, num_layers: 1e9}]", "1,000 layers"),
        ("input: {shape: [1e6]}\nlayers: [{type: linear, output_size: 1e6}]", "limit is 2,130"),
        (SMALL + "train: {batch_size: 1e9}", "limit is 2,130"),
        (
            "input: {shape: [40000]}\nlayers:\n"
            "- {type: sequential, repeat: 900, layers: [{type: linear, output_size: 40000}]}",
            "limit is this machine's",
        ),
        ("".join(f"k{n}: 1\n" for n in range(20_000)), "stops at 100"),
    ],
    ids=lambda value: value[:20],
)
def test_limits_are_named(text, limit, cli):
    Path("net.yaml").write_text(text)
    assert limit in cli("validate", "net.yaml", status=2).err


def test_a_config_at_the_limits_passes(cli):
    Path("net.yaml").write_text("input: {shape: [4]}\nlayers:\n" + "- relu\n" * 1000)
    assert len(cli("validate", "net.yaml", "--json").json["layers"]) == 1000
