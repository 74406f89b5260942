"""Fetching Fashion-MNIST, from a server of the test's own. MNIST's files stand in for it."""

import gzip
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from trainnet.data.readers import builtin, fetching

GOOD = builtin.folder_of("mnist", Path())
CACHE = Path("home/data/fashion")
ANSWERS = {
    "good": lambda content: (200, content),
    "forbidden": lambda _: (403, b"no"),
    "page": lambda _: (200, b"<html>Please sign in</html>"),
    "cut": lambda content: (200, content[: len(content) // 2]),
    "other": lambda _: (200, gzip.compress(bytes(100))),
    "endless": lambda _: (200, bytes(48 << 20)),
    "labelled": lambda content: (200, content),
}


@pytest.fixture(autouse=True)
def mirrors(cli, monkeypatch):
    """`mirrors("page", "good")` sets the mirrors, and returns the list of requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            _, kind, name = self.path.split("/")
            status, content = ANSWERS[kind]((GOOD / name).read_bytes())
            self.send_response(status)
            if kind == "labelled":
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    def use(*kinds):
        addresses = (f"http://127.0.0.1:{server.server_port}/{kind}" for kind in kinds)
        monkeypatch.setenv(fetching.MIRROR_VARIABLE, " ".join(addresses))
        return requests

    monkeypatch.setitem(builtin.FILES, "fashion", builtin.FILES["mnist"])
    monkeypatch.setattr(fetching, "MIRRORS", ())
    monkeypatch.setattr(builtin, "folder_of", lambda name, _: GOOD if name == "mnist" else CACHE)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        use("forbidden")
        yield use
        server.shutdown()


def test_bad_mirrors_are_passed_over_and_the_data_is_fetched_once(mirrors, cli):
    requests = mirrors("forbidden", "page", "cut", "other", "good")
    result = cli("fashion", "linear", "--epochs", 1, "--json").json
    assert result["test"]["accuracy"] > 0.91
    assert "fashion-linear" in result["run"]
    cli("test", result["run"])
    cli("load-dataset", "fashion")
    assert len(requests) == 20


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("forbidden", "403"),
        ("page", "Not a gzipped file"),
        ("cut", "ended"),
        ("other", "checksum"),
        ("endless", "larger than"),
    ],
)
def test_a_bad_download_is_never_cached(kind, words, mirrors, cli):
    mirrors(kind)
    error = cli("load-dataset", "fashion", status=1).err
    assert words in error
    assert "--from" in error
    assert not CACHE.exists()


def test_a_server_that_labels_its_archives_as_gzip_encoded(mirrors, cli):
    mirrors("labelled")
    cli("load-dataset", "fashion")
    assert len(list(CACHE.iterdir())) == 4


def test_a_folder_as_a_mirror(cli, monkeypatch):
    monkeypatch.setenv(fetching.MIRROR_VARIABLE, GOOD.as_uri())
    cli("load-dataset", "fashion")
    assert len(list(CACHE.iterdir())) == 4


def test_validate_and_a_wrong_config_download_nothing(mirrors, cli):
    requests = mirrors("good")
    Path("net.yaml").write_text("data: fashion\nlayers: [linear]")
    assert cli("validate", "net.yaml", "--json").json["layers"][0]["parameters"] == 7850
    cli("fashion", "linear", "--set", "layers.0.output_size=9", status=2)
    assert requests == []


def test_from_a_folder_in_either_spelling_and_a_damaged_cache_is_mended(cli):
    Path("here").mkdir()
    for file in GOOD.glob("*.gz"):
        Path("here", file.stem.replace("-idx", ".idx")).write_bytes(
            gzip.decompress(file.read_bytes())
        )
    cli("load-dataset", "fashion", "--from", "here")
    labels = CACHE / "t10k-labels-idx1-ubyte"
    good = labels.read_bytes()
    labels.write_bytes(good[:-1] + b"\0")
    assert cli("load-dataset", "fashion", "--from", "here").err.count("fetching") == 1
    assert labels.read_bytes() == good
    Path("here/train-labels.idx1-ubyte").write_bytes(good)
    assert "checksum" in cli("load-dataset", "mnist", "--from", "here", status=2).err
    assert cli("load-dataset", "mnist", "--json").json["folder"] == str(GOOD)
