"""Writes a first config for some data, or copies a shipped one. `trainnet init` starts here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainnet.common import machine, writing
from trainnet.common.errors import ConfigError, Diagnostic, InputError, Source
from trainnet.common.wording import listing
from trainnet.data import files
from trainnet.data.media.listing import MEDIA, Medium
from trainnet.data.readers import arrays, sequences
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.parsing.document import read_source
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.sections.data import DataSpec, LogSpec, MediaSpec, SeriesSpec
from trainnet.netcfg.shipped import shipped_config, shipped_names
from trainnet.training.job import Job, check
from trainnet.workflows.init.config_text import ConfigText, path_in_config
from trainnet.workflows.init.media import medium_of, require_pictures, start_media
from trainnet.workflows.init.rare_classes import weigh_rare_classes
from trainnet.workflows.init.request import Request
from trainnet.workflows.init.samples import start_numbers

_DEFAULT_SHIPPED = "conv"
_ANY_TABLE = "data: {source: series, path: x, target: ' ', window: 1}\nlayers: [relu]"
_ANY_LOG = "data: {source: windows, path: x, target: ' ', window: 1}\nlayers: [relu]"
_LOG_KEYS = ("data.stride", "data.split.by_time")
_ANY_MEDIA = "data: {{source: {source}, path: x}}\nlayers: [relu]"
_TASK_KEYS = ("data.split.group", "data.split.shuffle")
_SOURCES = ("series", "windows", "table", "sequences", *MEDIA)


@dataclass(frozen=True)
class WrittenConfig:
    """A new config file. Each of its `choices` is a key, and what was chosen for it and why."""

    path: Path
    choices: list[tuple[str, str]]
    warnings: list[Diagnostic]
    has_data: bool = True

    def to_json(self) -> dict[str, Any]:
        return {
            "config": str(self.path),
            "choices": dict(self.choices),
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def write_config(
    output: Path, data: Path | None, request: Request, shipped: str | None = None
) -> WrittenConfig:
    """Write a config that trains on `data` as it is. Without data, copy a shipped config."""
    overrides = request.overrides()
    _require_new(output)
    if not data and overrides:
        advice = "for example `trainnet init sales.csv --target units`"
        raise InputError(f"`{overrides[0].option}` needs DATA to look at", help=advice)
    if not data:
        return _copy_shipped(output, shipped or _DEFAULT_SHIPPED)
    page, job = _config_for(data, output, request, shipped)
    _write_new(output, page.text())
    by_message = {item.message: item for item in (*page.notes, *job.config.warnings)}
    warnings = [replace(item, span=None) for item in by_message.values()]
    return WrittenConfig(output, [*page.facts, *page.read], warnings)


def _copy_shipped(output: Path, name: str) -> WrittenConfig:
    if name not in shipped_names():
        advice = f"there are {listing(shipped_names())}"
        raise InputError(f"there is no shipped config `{name}`", help=advice)
    source = read_source(shipped_config(name))
    _write_new(output, source.text)
    has_data = parse_draft(source).has("data")
    return WrittenConfig(output, [("copied", f"the shipped config `{name}`")], [], has_data)


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        message = f"{path} exists already, and `init` never overwrites a file"
        raise InputError(message, help="choose another name with `--output`", file=path)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for `--output`")


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        _require_new(path)
        raise writing.cannot_write(path, error) from error


def _given_source(overrides: Sequence[Override]) -> str | None:
    chosen = [item.value.strip().lower() for item in overrides if item.key == "data.source"]
    if chosen and chosen[-1] not in _SOURCES:
        raise InputError(f"`init` can be told that `data.source` is one of {listing(_SOURCES)}")
    return chosen[-1] if chosen else None


def _given_keys(
    overrides: Sequence[Override], medium: Medium | None
) -> tuple[DataSpec, dict[str, Any]]:
    """Check the keys that the user sets, and return them as a spec and as plain values."""
    if wrong := [item.key for item in overrides if not item.key.startswith(("data.", "loss"))]:
        advice = "change the rest in the config, or with `trainnet train --set`"
        raise InputError(
            f"`init` takes only keys of `data` and `loss`, not `{wrong[0]}`", help=advice
        )
    rest = [item for item in overrides if item.key != "data.source"]
    source = _given_source(overrides)
    if not source and any(item.key in _LOG_KEYS for item in rest):
        source = "windows"
    text = _ANY_LOG if source == "windows" else _ANY_TABLE
    if medium:
        text = _ANY_MEDIA.format(source=medium.source)
    # These keys depend on the task, so they are checked with the finished config.
    checked = [item for item in rest if medium or item.key not in _TASK_KEYS]
    draft = parse_draft(Source("command line", text), checked)
    draft.diagnostics.require_no_errors()
    assert draft.data
    plain = parse_draft(Source("command line", text), rest).root.items["data"].plain()
    keys = [item.key.split(".")[1] for item in rest if item.key.startswith("data.")]
    given = {key: plain[key] for key in keys if key in plain}
    if draft.has("loss"):
        given["loss"] = draft.root.items["loss"].plain()
    if source:
        given["source"] = source
    return draft.data, given


def _config_for(
    data: Path, output: Path, request: Request, shipped: str | None
) -> tuple[ConfigText, Job]:
    """Make a config for `data`, to be saved as `output`, and check it against the data."""
    overrides = request.overrides()
    page = ConfigText()
    memory = machine.free_memory()
    data = data.resolve()
    with files.reading(data):
        holds_numbers = sequences.is_sequence_file(data) or arrays.is_array_file(data)
        medium = None if holds_numbers else medium_of(data, _given_source(overrides), memory)
    require_pictures(medium, shipped)
    wish, given = _given_keys(overrides, medium)
    if loss := given.pop("loss", None):
        page.sections["loss"] = loss, ""
    page.given_split = given.get("split") or {}
    page.data["path"] = path_in_config(output, data), ""
    with files.reading(data):
        if holds_numbers:
            start_numbers(page, data, output, memory)
        elif isinstance(wish, MediaSpec):
            start_media(page, data, wish, shipped, not request.from_scratch, memory)
        else:
            from trainnet.workflows.init.tables import start_table

            assert isinstance(wish, SeriesSpec | LogSpec)
            start_table(page, data, wish, given, memory)
    if page.given_split:  # a group stays, though the user sets a size
        given["split"] = page.split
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
    if job.dataset and (job.dataset.spec.is_series or job.dataset.main.log):
        sizes = (f"{size:,} {part}" for part, size in job.dataset.sizes.items())
        page.read.append(("windows", ", ".join(sizes)))
    if job.dataset and job.dataset.spec.source == "table":
        from trainnet.workflows.init.leaks import leak_warnings

        page.notes += leak_warnings(job.dataset)
    if not loss:
        weigh_rare_classes(page, job)
    return page, job
