"""Each bad config in `config_errors/` names its diagnostics, and has its whole output beside it.

`expectations.py` explains the `#~` lines. After changing a message, run
`pytest tests/netcfg/test_config_errors.py --update-snapshots` and read the difference.
"""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.netcfg.expectations import check_output, error, split_annotations
from trainnet.netcfg.parsing.document import read_source

FOLDER = Path(__file__).with_name("config_errors")
SMALL = "input: {shape: [4]}\nlayers: [{type: linear, output_size: 1}]\n"


@pytest.fixture
def snapshot(request):
    update = request.config.getoption("--update-snapshots")

    def compare(name, stderr, expected):
        check_output(stderr, expected, FOLDER / f"{name}.txt", update)

    return compare


def bad_config(name):
    """Return the text of a config in `config_errors/`, and the diagnostics that it expects."""
    return split_annotations((FOLDER / f"{name}.yaml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.yaml")))
def test_diagnostics(name, cli, snapshot):
    text, expected = bad_config(name)
    Path("net.yaml").write_text(text, encoding="utf-8")
    outcome = cli("validate", "net.yaml", status=None)
    snapshot(name, outcome.err, expected)
    result = cli("validate", "net.yaml", "--json", status=outcome.status).json
    assert outcome.status == (0 if result["ok"] else 2)
    assert len(result["errors"]) == outcome.err.count("error: ")
    assert len(result["warnings"]) == outcome.err.count("warning: ")
    for item in result["errors"] + result["warnings"]:
        assert f"--> {item['file']}:{item['line']}:{item['column']}\n" in outcome.err


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("cosin}", "cosine}", "expected but not printed"),
        ("- relu", "- rellu", "printed but not expected"),
        ("data: mnist", "\ndata: mnist", "expected but not printed"),
        ("filter_shape: 0", "filter_shape: x", "expected but not printed"),
    ],
    ids=["lost", "extra", "moved", "replaced"],
)
def test_other_errors_fail_and_are_not_saved(old, new, complaint, update, cli):
    text, expected = bad_config("three-mistakes")
    Path("net.yaml").write_text(text.replace(old, new))
    stderr = cli("validate", "net.yaml", status=2).err
    saved = Path("snapshot.txt")
    saved.write_text("as before")
    with pytest.raises(AssertionError, match=complaint):
        check_output(stderr, expected, saved, update)
    assert saved.read_text() == "as before"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_give_the_same_diagnostics(encoding, newline, cli, snapshot):
    text, expected = bad_config("swapped-stride")
    text += "# café\n"
    Path("net.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    snapshot("swapped-stride", cli("validate", "net.yaml", status=2).err, expected)


def test_another_encoding_is_named(cli, snapshot):
    Path("net.yaml").write_bytes(f"{SMALL}# café\n".encode("cp1252"))
    expected = [error("this character is not UTF-8", line=3)]
    snapshot("not-unicode", cli("validate", "net.yaml", status=2).err, expected)


def test_a_model_file_as_the_config(cli, snapshot):
    safetensors.numpy.save_file({"w": np.ones(1 << 19, np.float32)}, "model.safetensors")
    expected = [error("is a model file, not a config")]
    snapshot("model-as-config", cli("train", "model.safetensors", status=2).err, expected)


def test_juices_file_option_points_to_out(cli, snapshot):
    expected = [error("`--file` names the config to read")]
    snapshot("juice-file", cli("rnn", "train", "--file=NetworkOut.juice", status=2).err, expected)


def test_mistakes_on_the_command_line(cli, snapshot):
    settings = ["--set", "layers.pol.stride=2", "--set", "train.epoch=3", "-l", "fast", "-b", "0"]
    settings += ["--set", "train.shufle=null", "--set", "train.seed="]
    expected = [
        error("nothing named `pol`", line=1),
        error("`--set train.seed=` has no value", line=1),
        error("no key `epoch`", line=1),
        error("no key `shufle`", line=1),
        error("`batch_size` must be at least 1", line=1),
        error("`learning_rate` must be a number", line=1),
    ]
    snapshot("command-line", cli("mnist", "conv", *settings, status=2).err, expected)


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


def test_spaces_from_a_web_page_are_plain_ones_outside_text(cli):
    text = 'name:_"a:_b"_\ndata:\n__source:_mackey_glass_# ok\n'
    text += "layers:\n_-_flatten\n_-_{type:_linear,_bias:_true}"
    pasted = text.replace("_", "\xa0").replace("mackey\xa0", "mackey_")
    Path("net.yaml").write_text(pasted, encoding="utf-8")
    cli("validate", "net.yaml")
    assert read_source(Path("net.yaml")).lines[0] == 'name: "a:\xa0b" '
