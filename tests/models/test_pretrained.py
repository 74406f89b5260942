"""Published weights: finding them, fitting them to a network, and `init`'s use of them."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save

from tests.support import media
from trainnet.backends.native.backend import NativeBackend
from trainnet.common.errors import RunError
from trainnet.common.listener import Listener
from trainnet.data.raw_data import RawData
from trainnet.data.scaling import Scaler
from trainnet.models.engine import Engine
from trainnet.models.forward import Forward
from trainnet.models.hub import local_file
from trainnet.models.model_file import load_model
from trainnet.models.weights import read_weights
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import read_job

NETWORK = """
data: {source: arrays, path: data.npz}
layers: [{type: linear, name: body, output_size: 4, frozen: true}, {type: linear, name: fc}]
train: {epochs: 1, weights: hf://lab/tiny}
"""
SHAPES = {"body.weight": (4, 3), "body.bias": (4,), "fc.weight": (1000, 4), "fc.bias": (1000,)}
STATE = {name: np.full(shape, 0.25, np.float32) for name, shape in SHAPES.items()}


class Hub(BaseHTTPRequestHandler):
    """Answers as Hugging Face does, for the one model `lab/tiny`."""

    content = save(STATE)

    def do_HEAD(self):
        is_there = self.path == "/lab/tiny/resolve/main/model.safetensors"
        self.send_response(200 if is_there else 404)
        if not is_there:
            has_model = self.path.startswith("/lab/tiny/")
            self.send_header("X-Error-Code", "EntryNotFound" if has_model else "RepoNotFound")
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
        self.send_header("Content-Length", str(len(self.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Point `huggingface_hub` at a server on this machine, and at an empty cache."""
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(
        constants,
        "HUGGINGFACE_CO_URL_TEMPLATE",
        endpoint + "/{repo_id}/resolve/{revision}/{filename}",
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield constants
    server.shutdown()
    server.server_close()


def test_weights_are_downloaded_once_and_a_new_last_layer_learns(cli, hub):
    np.savez("data.npz", x=np.random.default_rng(0).random((40, 3)), y=np.arange(40) % 2)
    Path("net.yaml").write_text(NETWORK)
    hub.HF_HUB_OFFLINE = True
    assert "`--weights FILE`" in cli("train", "net.yaml", "--out", "run", status=1).err
    assert not Path("run").exists()
    hub.HF_HUB_OFFLINE = False
    for address, words in {
        "hf://lab/other": "no public model hf://lab/other",
        "hf://lab/tiny/big.safetensors": "has no file `big.safetensors`",
        "hf://tiny": "write `hf://OWNER/NAME`",
        "lab/tiny": "or `hf://OWNER/NAME`",
        "https://huggingface.co/lab/tiny/tree/main": "write `hf://lab/tiny`",
    }.items():
        assert words in cli("train", "net.yaml", "--weights", address, status=2).err
    told = cli("train", "net.yaml", "--out", "run").err
    assert "fetching" in told
    assert "`fc`, starts afresh: it has 2 outputs here, and 1,000 in hf://lab/tiny" in told
    state = load_model(Path("run")).state
    assert_array_equal(state["body.weight"], STATE["body.weight"])
    hub.HF_HUB_OFFLINE = True
    assert "fetching" not in cli("train", "net.yaml", "--weights", "hf://lab/tiny").err
    Path("other").mkdir()  # a path starts from the config's folder
    Path("other/tiny.safetensors").write_bytes(Hub.content)
    local = NETWORK.replace("hf://lab/tiny", "tiny.safetensors").replace("data.npz", "../data.npz")
    Path("other/net.yaml").write_text(local)
    cli("train", "other/net.yaml", "--out", "local")
    assert_array_equal(load_model(Path("local")).state["fc.weight"], state["fc.weight"])
    Path("other/tiny.safetensors").unlink()
    cli("resume", "local", "--epochs", 2)
    Path("tiny.pth").write_bytes(b"PK\x03\x04 and a pickle")
    assert "st.save_file(" in cli("train", "net.yaml", "--weights", "tiny.pth", status=2).err


def torchvision_shapes(blocks, is_bottleneck):
    """Return the names and shapes of a ResNet's state dict, from the table in its paper."""
    shapes = {}

    def unit(conv, norm, outputs, inputs, side):
        shapes[f"{conv}.weight"] = (outputs, inputs, side, side)
        for name in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{name}"] = (outputs,)

    unit("conv1", "bn1", 64, 3, 7)
    channels = 64
    for stage, count in enumerate(blocks):
        width = 64 << stage
        units = [(width, 1), (width, 3), (4 * width, 1)] if is_bottleneck else [(width, 3)] * 2
        for block in (f"layer{stage + 1}.{number}" for number in range(count)):
            if channels != units[-1][0]:
                unit(f"{block}.downsample.0", f"{block}.downsample.1", units[-1][0], channels, 1)
            for number, (outputs, side) in enumerate(units, 1):
                unit(f"{block}.conv{number}", f"{block}.bn{number}", outputs, channels, side)
                channels = outputs
    return shapes | {"fc.weight": (1000, channels), "fc.bias": (1000,)}


@pytest.mark.parametrize(
    ("name", "blocks", "count"),
    [
        ("resnet18", (2, 2, 2, 2), 11_689_512),
        ("resnet34", (3, 4, 6, 3), 21_797_672),
        ("resnet50", (3, 4, 6, 3), 25_557_032),
    ],
)
def test_the_shipped_resnets_have_torchvisions_tensors(name, blocks, count):
    parameters = read_job(shipped_config(name)).plan.parameters
    assert {p.name: p.shape for p in parameters} == torchvision_shapes(blocks, name == "resnet50")
    assert sum(np.prod(p.shape) for p in parameters if p.is_trained) == count


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_published_weights_give_pytorchs_logits(name, request):
    if not request.config.getoption("--downloads"):
        pytest.skip("needs the network, and `--downloads`")
    torch = pytest.importorskip("torch")
    from tests.support.torch_resnet import resnet_logits

    job = read_job(shipped_config(name))
    address = Path(f"hf://timm/{name}.a1_in1k")
    try:
        state, remarks = read_weights(address, job.plan.parameters, Listener())
    except RunError as error:
        pytest.skip(str(error))
    assert not remarks
    random = np.random.default_rng(0)
    pixels = np.stack([media.photo(random, 224).transpose(2, 0, 1) for _ in range(2)])
    x = (pixels / np.float32(255) - np.float32(0.45)) / np.float32(0.225)
    engine = Engine(NativeBackend(1), Scaler.identity(3))
    forward = Forward(engine, job.config, RawData.of("x", x, np.zeros(2)), 2)
    engine.load(forward.plan.parameters, state)
    ((_, logits),) = forward.outputs(np.arange(2))
    published = load_file(local_file(address, print))
    tensors = {key: torch.tensor(values).double() for key, values in published.items()}
    expected = resnet_logits(tensors, torch.tensor(x).double()).numpy()
    assert_allclose(logits[:, 0], expected, atol=1e-4, rtol=0)


def digit(random):
    picture = Image.new("RGB", (72, 72), "white")
    ImageDraw.Draw(picture).arc((15, 10, 55, 60), 0, random.integers(200, 360), "blue", 6)
    return np.asarray(picture)


def spectrum(random, color_map):
    from matplotlib import colormaps

    levels = np.linspace(0.2, 0.6, 72)[:, None] + 0.3 * (np.arange(72) > random.integers(20, 50))
    return colormaps[color_map](levels + 0.05 * random.standard_normal((72, 72)), bytes=True)[
        ..., :3
    ]


@pytest.mark.parametrize(
    ("draw", "is_photo"),
    [
        (media.photo, True),
        (lambda random: media.photo(random)[..., 0], True),
        (lambda random: media.photo(random, 32), False),
        (digit, False),
        (lambda random: spectrum(random, "viridis"), False),
        (lambda random: spectrum(random, "gray"), False),
    ],
    ids=["photos", "grey photos", "thumbnails", "digits", "spectrograms", "grey spectrograms"],
)
def test_init_gives_a_backbone_to_photos_alone(draw, is_photo, cli, hub, monkeypatch):
    random = np.random.default_rng(0)
    for number in range(8):
        media.save(f"d/{'ab'[number % 2]}/{number}.jpg", draw(random))
    choices = cli("init", "d", "--json").json["choices"]
    assert ("download" in choices) == ("hf://" in Path("net.yaml").read_text()) == is_photo
    assert not Path(hub.HF_HUB_CACHE).exists()
    if draw is digit:
        assert "resnet34" in cli("init", "d", "--from", "resnet34", "-o", "asked.yaml").out
    if draw is media.photo:
        job = read_job(Path("net.yaml"))
        assert [p.name for p in job.plan.parameters if p.is_trained] == ["fc.weight", "fc.bias"]
        assert {p.name for p in job.plan.parameters} == set(torchvision_shapes((3, 4, 6, 3), True))
        assert sum(op.backward for op in job.plan.ops) == 1
        thawed = read_job(Path("net.yaml"), [Override("layers.layer4.frozen", "false")])
        learning = [p.name for p in thawed.plan.parameters if p.is_trained]
        assert "layer4.0.downsample.0.weight" in learning
        assert not [name for name in learning if ".bn" in name or "downsample.1" in name]
        table = [line.split() for line in cli("validate", "net.yaml").out.splitlines()]
        assert ["layer1", "sequential", "(frozen)", "[256,", "56,", "56]", "215,808"] in table
        assert "download" not in cli("init", "d", "--from-scratch", "-o", "scratch.yaml").out
        monkeypatch.setattr("trainnet.workflows.init.media._FEW_PHOTOS", 4)
        assert "hf://timm/resnet18" in cli("init", "d", "-o", "many.yaml").out
