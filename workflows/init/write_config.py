"""Writes the config: for a table, pictures, sequences or arrays, or as a copy of a shipped one."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainnet.common import machine, writing
from trainnet.common.errors import ConfigError, InputError, Source
from trainnet.common.wording import some
from trainnet.data import files, labels
from trainnet.data.raw_data import RawData
from trainnet.data.readers import arrays, sequences
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.sections.data import SeriesSpec
from trainnet.netcfg.sections.table_format import Gaps
from trainnet.training.job import Job, check
from trainnet.workflows.init import networks
from trainnet.workflows.init.config_text import ConfigText, written

_LARGEST_SIDE = 64  # of pictures; more is slow on a CPU, and needs more data
_ANY_TABLE = "data: {source: series, path: x, target: ' ', window: 1}\nlayers: [relu]"


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        message = f"{path} exists already, and `init` never overwrites a file"
        raise InputError(message, help="choose another name with `--output`", file=path)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for `--output`")


def write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        require_new(path)
        raise writing.cannot_write(path, error) from error


def _wishes(overrides: Sequence[Override]) -> tuple[SeriesSpec, dict[str, Any]]:
    """The keys that the command line sets, checked like those of a config."""
    if wrong := [item.key for item in overrides if not item.key.startswith(("data.", "loss"))]:
        advice = "change the rest in the config, or with `trainnet train --set`"
        raise InputError(
            f"`init` takes only keys of `data` and `loss`, not `{wrong[0]}`", help=advice
        )
    chosen = [item.value.strip().lower() for item in overrides if item.key == "data.source"]
    rest = [item for item in overrides if item.key != "data.source"]
    draft = parse_draft(Source("command line", _ANY_TABLE), rest)
    draft.report.require_no_errors()
    assert isinstance(draft.data, SeriesSpec)
    if chosen and chosen[-1] not in ("series", "table", "sequences"):
        raise InputError("`init` can be told `data.source` is `series`, `table` or `sequences`")
    plain = draft.root.items["data"].plain()
    keys = [item.key.split(".")[1] for item in rest if item.key.startswith("data.")]
    given = {key: plain[key] for key in keys if key in plain}
    given |= {"loss": draft.root.items["loss"].plain()} if draft.has("loss") else {}
    return draft.data, given | ({"source": chosen[-1]} if chosen else {})


def start(data: Path, output: Path, overrides: Sequence[Override]) -> tuple[ConfigText, Job]:
    """A config for `data`, to be saved as `output`. It has been checked against the data."""
    wish, given = _wishes(overrides)
    page, memory, data = ConfigText(), machine.free_memory(), data.resolve()
    if loss := given.pop("loss", None):
        page.sections["loss"] = loss, ""
    page.data["path"] = _seen_from(output, data), ""
    with files.reading(data):
        if sequences.is_sequence_file(data) or arrays.is_array_file(data):
            _start_numbers(page, data, output, memory)
        elif data.is_dir():
            _start_pictures(page, data)
        else:
            from trainnet.workflows.init.tables import start_table

            start_table(page, data, wish, given, memory)
    for key, value in given.items():
        if key not in ("target", "time", "id", "source", "resample") or key not in page.data:
            was, comment = page.data.get(key, (value, ""))
            page.data[key] = value, comment if was == value else ""
            page.facts = [fact for fact in page.facts if fact[0] != key or was == value]
    page.facts.insert(0, ("task", page.title[0].lower() + page.title[1:-1]))
    try:  # reads the data afresh, by the keys as written, as training will
        job = check(parse_draft(Source(str(output), page.text(), output.parent)))
    except ConfigError as error:  # the lines that they point at were never saved
        found = [item for item in error.diagnostics if item.severity == "error"]
        ours = [
            replace(d, span=None) if d.span and d.span.source.name == str(output) else d
            for d in found
        ]
        raise ConfigError.of(ours) from error
    return page, job


def _seen_from(config: Path, data: Path) -> str:
    folder, path = config.parent.resolve(), data.resolve()
    is_near = any(
        path.is_relative_to(parent) for parent in (folder, *folder.parents[:1]) if parent.name
    )
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def _start_pictures(page: ConfigText, path: Path) -> None:
    from trainnet.data.readers import pictures
    from trainnet.netcfg.sections.data import ImagesSpec

    folder, _ = pictures.own_split(path)
    classes = pictures.by_class(folder)
    spec = pictures.settled(folder, ImagesSpec(source="images", path=str(folder)))
    assert spec.size
    size = tuple(max(round(side * min(_LARGEST_SIDE / max(spec.size), 1)), 1) for side in spec.size)
    page.title = f"Tells which of {len(classes):,} classes a picture shows."
    page.data = {"source": ("images", ""), **page.data}
    page.facts.append(("classes", some(classes, 10)))
    page.choose("size", size[0] if size[0] == size[1] else size, "pictures are stretched to it")
    page.choose("color", spec.color, "three channels" if spec.color else "one channel")
    samples = sum(map(len, classes.values())) * 7 // 10
    networks.for_images(page, samples, (3 if spec.color else 1, *size))


def _start_numbers(page: ConfigText, path: Path, output: Path, memory: int) -> None:
    raw_data, _ = files.read_numbers(path, Gaps(missing="fill"), memory)
    source = "sequences" if sequences.is_sequence_file(path) else "arrays"
    page.data = {"source": (source, ""), **page.data}
    twin = path.with_name(
        re.sub("train", lambda m: _like(m[0], "test"), path.name, flags=re.I) or "-"
    )
    if twin != path and twin.exists():
        page.choose("test_path", _seen_from(output, twin), "a test set of its own")
    if any(finding.severity == "note" for finding in raw_data.warnings):
        page.choose("missing", "fill", "gaps take the last value")
    has_classes = labels.are_labels(raw_data.targets)
    what = (
        f"which of {len(raw_data.distinct_targets):,} classes"
        if has_classes
        else "the numbers that"
    )
    page.title = f"Tells {what} a sample has."
    page.sections.setdefault("loss", ("cross_entropy" if has_classes else "mse", ""))
    _network_by_shape(page, raw_data)


def _like(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.title() if model.istitle() else word


def _network_by_shape(page: ConfigText, raw_data: RawData) -> None:
    shape, samples = raw_data.row_shape, raw_data.rows * 7 // 10
    is_grey = len(shape) == 2 and shape[0] == shape[1] >= 8
    if raw_data.lengths is not None or (len(shape) in (2, 4) and not is_grey):
        page.sections["input"] = {"sequence": True}, "the first axis is time"
        per_step = raw_data.targets.shape[1:2] == shape[:1]
        networks.for_sequences(page, samples, per_step, shape[1:] if len(shape) == 4 else ())
    elif len(shape) == 3 and shape[2] <= 4 < shape[0] and shape[2] > 1:
        message = f"the images of {raw_data.origin} are {written(shape)}, but channels come first"
        raise InputError(message, help="save them with `numpy.moveaxis(x, -1, -3)`")
    elif len(shape) > 1:
        if is_grey or shape[-1] == 1:
            shape = (1, *shape[:2])
            page.sections["input"] = {"shape": shape}, "grey images"
        networks.for_images(page, samples, shape)
    else:
        networks.for_vectors(page, samples)
