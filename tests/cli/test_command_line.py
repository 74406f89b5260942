"""The command as a process: streams, statuses, signals and caches."""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import backends
from tests.support.files import write_job
from trainnet.cli import commands as command_modules
from trainnet.cli.main import trainnet
from trainnet.models.model_file import load_model
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.checkpoint import load_checkpoint

COMMAND = [sys.executable, "-m", "trainnet"]


def process(*arguments, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)


def imported_by(*arguments):
    done = process(*arguments, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def test_training_says_what_it_does(cli):
    outcome = cli("train", write_job(), "--out", "my run")
    for words in ("hidden  linear  [8]", "device     native: CPU", "epoch 8", "/s  best"):
        assert words in outcome.err
    labels = [line.split()[0] for line in outcome.out.splitlines() if not line.startswith(" ")]
    assert labels == ["trained", "validation", "test", "run", "next"]
    assert outcome.out.replace('"', "'").endswith("trainnet test 'my run'\n")


def test_a_pipe_in_cp1252_under_an_accented_path():
    Path("données ☃").mkdir()
    os.chdir("données ☃")
    write_job(layers="[{type: linear, name: 隠, output_size: 8}, tanh, linear]")
    done = process("train", Path("net.yaml").resolve(), "--out", "é ☃", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0, done.stderr
    assert not set((done.stdout + done.stderr).replace(b"\r\n", b"\n")) & set(b"\x1b\r\x08")
    assert "é" in done.stdout.decode("cp1252")


@pytest.mark.parametrize(
    "arguments",
    [
        ["mnist", "cnn"],
        ["train"],
        ["train", "nowhere.yaml"],
        ["test", "."],
        ["devices", "--what"],
        ["mnist", "mlp", "--set", "x"],
    ],
    ids=" ".join,
)
def test_wrong_arguments_give_status_2_and_one_json_object(arguments, cli):
    outcome = cli(*arguments, "--json", status=2)
    assert outcome.json["ok"] is False
    assert set(outcome.json["errors"][0]) == {"file", "line", "column", "key", "message", "help"}
    assert outcome.err.startswith("error: ")
    assert "Traceback" in cli(*arguments, "--debug", status=2).err


def test_validate_reports_every_config(cli):
    Path("bad.yaml").write_text("data: mnist\nlayers: [rleu]")
    good = shipped_config("lenet")
    report = cli("validate", good, "bad.yaml", "--json", status=2).json
    assert [(e["file"], e["line"], e["key"]) for e in report["errors"]] == [
        ("bad.yaml", 2, "layers.0.type")
    ]
    first = {
        "name": "conv1",
        "type": "convolution",
        "output_shape": [20, 24, 24],
        "parameters": 520,
    }
    assert report["layers"][0] == {"file": str(good), **first}
    assert sum(layer["parameters"] for layer in report["layers"]) == 431_080


def test_validate_and_a_warm_start_load_no_compiler(cli):
    assert not imported_by("validate", shipped_config("conv")) & {"numba", "llvmlite", "cupy"}
    assert not imported_by("--help") & {"numpy", "pydantic", "rich"}
    cli("train", write_job())
    warm = imported_by("train", "net.yaml", "--learning-rate", 0.5, "--seed", 1)
    assert "trainnet.backends.native.loader" in warm
    assert "trainnet.backends.native.compiler" not in warm


def test_only_the_command_that_runs_is_loaded():
    code = "import sys; from trainnet.cli.main import run; run(['schema']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [word for word in words if ".commands." in word] == ["trainnet.cli.commands.schema"]


def test_each_module_in_commands_is_a_command():
    modules = [module.name for module in pkgutil.iter_modules(command_modules.__path__)]
    names = [name.replace("_", "-") for name in modules]
    assert names == [command.name for command in trainnet.commands.values()]


def test_time_without_data(cli, backend_name):
    Path("net.yaml").write_text(
        "input: {shape: [4]}\nlayers: [{type: linear, output_size: 8}, tanh]"
    )
    report = cli("time", "net.yaml", "--json", "--backend", backend_name).json
    assert report["us_per_step"] > 0
    assert [layer["name"] for layer in report["layers"]] == ["data", "0", "1", "loss", "solver"]
    assert report["layers"][1]["backward_us"] > 0
    assert "needs `data`" in cli("train", "net.yaml", status=2).err


def test_devices_and_schema(cli):
    native, cuda, *_ = cli("devices", "--json").json["devices"]
    assert (native["backend"], native["available"]) == ("native", True)
    assert cuda["available"] == backends.has_gpu()
    assert json.loads(cli("schema").out)["required"] == ["layers"]


def test_cuda_without_cupy_says_so_and_does_not_fall_back(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("TRAINNET_BACKEND", "cuda")
    error = cli("train", write_job(), status=1).err
    assert "CuPy, which is not installed" in error
    assert "pip install" in error
    assert not Path("runs").exists()


def test_cuda_without_a_driver_or_a_gpu_says_which():
    pytest.importorskip("cupy", reason="this message needs CuPy")
    done = process("train", write_job(), "--backend", "cuda", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1
    assert b"nvidia-smi" in done.stderr
    assert (b"sees no GPU" if backends.has_gpu() else b"no NVIDIA driver") in done.stderr


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_and_gives_status_130(number, backend_name):
    arguments = ["train", write_job(), "--epochs", "1e8", "--out", "run", "--backend", backend_name]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as running:
        next(line for line in running.stderr if line.startswith("epoch"))
        running.send_signal(number)
        said = running.stderr.read()
    assert running.returncode == 130
    flags = " --backend cuda" if backend_name == "cuda" else ""
    assert said.endswith(f"trainnet resume run{flags}\n")
    step = load_checkpoint(Path("run/checkpoint.safetensors")).progress.step
    assert f"after {step:,} steps; the run is saved in run" in said
    assert load_model(Path("run")).config.name == "net"


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("trainnet re", ["plain,report", "plain,resume"]),
        ("trainnet mnist l", ["plain,linear", "plain,lenet"]),
        ("trainnet rnn train --ten", ["plain,--tensorboard"]),
        ("trainnet resume run --backend c", ["plain,cuda"]),
        ("trainnet report ru", ["file,ru"]),
    ],
)
def test_shell_completion(line, offers, cli, monkeypatch, capsys):
    monkeypatch.setenv("_TRAINNET_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", line)
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
    with pytest.raises(SystemExit, match="0"):
        cli()
    assert capsys.readouterr().out.split() == offers


def commands(group=trainnet, path=()):
    for name, command in group.commands.items():
        yield (*path, name)
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else ()


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_help_has_an_example(path, cli):
    assert f"Example: trainnet {' '.join(path)}" in cli(*path, "--help").out


def test_no_summary_of_a_command_is_cut_off(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "...\n" not in cli("--help").out.partition("Commands:")[2]
