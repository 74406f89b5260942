"""Chooses the data keys and the network for pictures and sounds."""

import re
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from trainnet.common.errors import DataError, InputError
from trainnet.common.wording import comma_list, counted
from trainnet.data.media.folders import find_layout
from trainnet.data.media.listing import MEDIA, PICTURES, Layout, Medium, files_below
from trainnet.data.media.reading import parts_in_use
from trainnet.netcfg.sections.data import ImagesSpec, MediaSpec, SoundsSpec
from trainnet.netcfg.shipped import shipped_config
from trainnet.workflows.init import networks
from trainnet.workflows.init.config_text import ConfigText

# Each shipped config that has published weights, and the megabytes of those.
BACKBONES = {"resnet18": 47, "resnet34": 87, "resnet50": 102}
_FEW_PHOTOS = 500  # up to which the larger backbone still trains within minutes on a CPU
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_BACKBONE_SIDE = 224  # what the weights were trained on
_BACKBONE_PICTURES = 800  # that a new last layer sees in all; it learns little from more
_LARGEST_SIDE = 64  # without a backbone; more is slow on a CPU, and needs more data
_TABLE_START = 1 << 16  # bytes that tell whether a table lists files


def medium_of(data: Path, source: str | None, memory: int) -> Medium | None:
    """Return the kind of file that a folder holds or a table lists, or None for another table."""
    if source:
        return MEDIA.get(source)
    if data.is_dir():
        files = files_below(data)
        return max(MEDIA.values(), key=lambda medium: sum(map(medium.holds, files)))
    with data.open("rb") as file:
        start = file.read(_TABLE_START).lower().replace(b"\0", b"")
    for medium in MEDIA.values():
        names = re.findall("|".join(map(re.escape, medium.suffixes)).encode(), start)
        if len(names) > start.count(b"\n") / 2 and _lists(data, medium, memory):
            return medium
    return None


def _lists(table: Path, medium: Medium, memory: int) -> bool:
    spec = MediaSpec(source=medium.source, path=str(table), missing="drop")
    try:
        find_layout(table, medium, spec, (), memory)
    except DataError as error:
        return error.diagnostics[0].key == "data.target"  # only the labels' column is in doubt
    return True


def start_media(
    page: ConfigText,
    path: Path,
    spec: MediaSpec,
    backbone: str | None,
    may_download: bool,
    memory: int,
) -> None:
    """Fill in `page`. `spec` has the keys that the user gave, and `backbone` is their choice."""
    medium = MEDIA[spec.source]
    layout = find_layout(path, medium, spec, spec.classes or (), memory)
    train, validation, test = parts_in_use(layout, spec)
    page.data = {"source": (spec.source, ""), **page.data}
    _describe(page, layout, medium)
    own = {"validation": validation, "test": test}
    if brought := [f"{len(files):,} for {part}" for part, files in own.items() if files]:
        page.facts.append(("held out", f"{' and '.join(brought)}, as the data is divided"))
    if not validation:
        networks.skip_small_validation(page, len(train))
    drawn = [part for part, files in own.items() if not files and page.split.get(part) != 0]
    samples = len(train) * (100 - 15 * len(drawn)) // 100
    if isinstance(spec, SoundsSpec):
        _start_sounds(page, [*train, *validation], spec, samples)
        return
    assert isinstance(spec, ImagesSpec)
    from trainnet.data.media import pictures
    from trainnet.workflows.init.photos import why_no_photos

    headers = pictures.read_headers([*train, *validation])
    if not backbone and may_download and headers and spec.color is not False:
        fitting = "resnet50" if samples <= _FEW_PHOTOS else "resnet18"
        if reason := why_no_photos(headers):
            advice = f"`--from {fitting}` takes one anyway"
            page.facts.append(
                ("backbone", f"none, as these look like no photos: {reason}; {advice}")
            )
        else:
            backbone = fitting
    if backbone:
        _choose_backbone_keys(page, spec)
        _start_from(page, backbone, samples, may_download)
    else:
        _start_afresh(page, pictures.settled(spec, headers)[0], spec, samples)


def require_pictures(medium: Medium | None, shipped: str | None) -> None:
    """Refuse `--from` with DATA, unless it names a backbone for pictures."""
    if shipped and not (shipped in BACKBONES and medium == PICTURES):
        raise InputError(
            "`--from` copies a shipped config, so it takes no DATA",
            help=f"leave one out; only {comma_list(BACKBONES, None)} go with a folder of pictures",
        )


def _describe(page: ConfigText, layout: Layout, medium: Medium) -> None:
    labels = layout.parts["train"]
    classes = sorted(set(labels.values()))
    page.facts.append(("labels", f"of {counted(len(labels), medium.noun)}, from {layout.method}"))
    if layout.are_amounts:
        page.sections.setdefault("loss", ("mse", ""))
    if page.has_classes:
        page.title = f"Tells which of {len(classes):,} classes a {medium.noun} belongs to."
        page.facts.append(("classes", comma_list(classes, 10)))
    else:
        page.title = f"Tells the number that a {medium.noun} has."


def _start_afresh(page: ConfigText, seen: ImagesSpec, given: ImagesSpec, samples: int) -> None:
    assert seen.size
    factor = 1 if given.size else min(_LARGEST_SIDE / max(seen.size), 1)
    height, width = (max(round(side * factor), 1) for side in seen.size)
    how = "the middle of each picture" if seen.resize else "pictures are stretched to it"
    page.choose("size", height if height == width else (height, width), how)
    page.choose("color", seen.color, "three channels" if seen.color else "one channel")
    if seen.depth:
        page.choose("depth", seen.depth, "bits; the values are kept as they are")
    networks.for_images(page, samples, (3 if seen.color else 1, height, width))


def _choose_backbone_keys(page: ConfigText, given: ImagesSpec) -> None:
    side = max(given.size) if given.size else _BACKBONE_SIDE
    page.data["resize"] = side * 8 // 7, "the shorter side is scaled to this"
    page.choose("size", side, "the middle of each picture")
    page.data["color"] = True, ""
    page.data["mean"] = _IMAGENET_MEAN, "as the weights were trained"
    page.data["deviation"] = _IMAGENET_DEVIATION, ""
    page.data["augment"] = {"flip": True}, "remove it if a mirror image is of another class"


def _start_from(page: ConfigText, name: str, samples: int, may_download: bool) -> None:
    """Write a shipped backbone. With its published weights, only the last layer learns."""
    *body, last = yaml.safe_load(shipped_config(name).read_text(encoding="utf-8"))["layers"]
    head: dict[str, Any] = {"type": "linear", "name": last["name"]}
    if not may_download:
        page.layers = [*((layer, "") for layer in body), (head, "its size follows the data")]
        page.facts.append(("network", f"{name}, on {samples:,} pictures"))
        networks.set_media_training(page, samples, 0.001, members=1)
        return
    frozen = [_frozen(_with_frozen_norms(layer)) for layer in body]
    head["filler"] = {"type": "constant", "value": 0}
    page.layers = [*((layer, "") for layer in frozen), (head, "the only layer that learns")]
    address = f"hf://timm/{name}.a1_in1k"
    solver = {"type": "sgd", "learning_rate": 0.05, "momentum": 0.9}
    if not page.has_classes:  # no softmax bounds their gradient, so they would diverge at that rate
        solver = {"type": "adam", "learning_rate": 0.003}
    page.sections["solver"] = solver | {"schedule": "cosine"}, ""
    epochs = min(max(round(_BACKBONE_PICTURES / max(samples, 1)), 3), 20)
    page.sections["train"] = {"weights": address, "epochs": epochs, "batch_size": 16}, ""
    page.facts.append(
        ("network", f"a pretrained {name} with a new last layer, on {samples:,} photos")
    )
    download = f"`train` fetches {address} ({BACKBONES[name]} MB) from huggingface.co, once"
    page.facts.append(("download", f"{download}; `init --from-scratch` does without"))


def _frozen(layer: Any) -> Any:
    has_weights = isinstance(layer, dict) and "name" in layer
    return layer | {"frozen": True} if has_weights else layer


def _with_frozen_norms(part: Any) -> Any:
    """Freeze each batch norm by a key of its own, so that it stays frozen if its block thaws.

    The statistics of a few photos would undo what the layers after it have learned.
    """
    if isinstance(part, list):
        return list(map(_with_frozen_norms, part))
    if part == "batch_norm":
        return {"type": "batch_norm", "frozen": True}
    if not isinstance(part, dict):
        return part
    if part["type"] == "batch_norm":
        return part | {"frozen": True}
    lists = {key: _with_frozen_norms(item) for key, item in part.items() if isinstance(item, list)}
    return part | lists


def _start_sounds(page: ConfigText, files: list[Path], spec: SoundsSpec, samples: int) -> None:
    from trainnet.data.media import sounds

    headers = sounds.read_headers(files)
    seconds = [header.seconds for header in headers.values()] or [1.0]
    # Every sound is padded to the longest, so a few very long ones must not set the length.
    longest = min(max(seconds), 2 * float(np.quantile(seconds, 0.9)))
    page.choose(
        "max_seconds", min(max(ceil(2 * longest), 2), 60), "the rest of a sound is left out"
    )
    highest = sounds.settled(spec, headers)[0].max_frequency
    page.choose("max_frequency", highest, f"hertz, in a spectrogram of {spec.bands} mel bands")
    networks.for_sounds(page, samples)
