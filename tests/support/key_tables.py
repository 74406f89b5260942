"""The config reference's tables, written from the specs that the schema comes from."""

import inspect
import json

from trainnet.netcfg.fields import choices
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import Filler, WeightedSpec
from trainnet.netcfg.parsing.sweep import RangeSpec
from trainnet.netcfg.sections.augment import AugmentSpec
from trainnet.netcfg.sections.data import (
    SOURCES,
    ColumnsSpec,
    DataSpec,
    FileSpec,
    ResampleSpec,
    SplitSpec,
)
from trainnet.netcfg.sections.loss import LOSSES
from trainnet.netcfg.sections.solver import RULE_KEYS, SCHEDULE_KEYS, SolverSpec
from trainnet.netcfg.sections.top_level import InputSpec, TopLevel, TrainSpec

_COMMON = set(ColumnsSpec.model_fields) - {"target"}


def _code(value):
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _default(field):
    if field.is_required():
        return "required"
    if field.default_factory is not None or field.default is None:
        return ""
    return _code(field.default)


def _table(spec, without=(), prefix=""):
    rows = []
    for name, field in spec.model_fields.items():
        if name in without:
            continue
        words = choices(field.annotation)
        options = f"{', '.join(map(_code, words))}. " if len(words) > 1 else ""
        key = prefix + (field.alias or name)
        rows.append(f"| `{key}` | {_default(field)} | {options}{field.description} |")
    if not rows:
        return ""
    return "\n".join(["| key | default | meaning |", "| --- | --- | --- |", *rows])


def _section(title, spec, without=(), prefix=""):
    about = " ".join(inspect.getdoc(spec).split())
    return "\n\n".join(filter(None, [f"### {title}", about, _table(spec, without, prefix)]))


def _registry(registry, without):
    for spec in dict.fromkeys(registry.values()):
        title = ", ".join(_code(name) for name, kind in registry.items() if kind is spec)
        yield _section(title, spec, without)


def _own_keys(selector, table):
    def listed(keys):
        return ", ".join(f"`{k}` {'required' if v is None else _code(v)}" for k, v in keys.items())

    rows = [f"| `{name}` | {listed(keys)} |" for name, keys in table.items() if keys]
    return "\n".join([f"| `{selector}` | its keys and their defaults |", "| --- | --- |", *rows])


def tables():
    """Return the text that belongs after each `<!-- keys: NAME -->` of the page, by name."""
    parts = {
        "top": [_table(TopLevel)],
        "input": [_table(InputSpec)],
        "layers": [_table(Filler, prefix="filler."), *_registry(LAYERS, WeightedSpec.model_fields)],
        "losses": _registry(LOSSES, ["type"]),
        "solver": [
            _table(SolverSpec),
            _own_keys("type", RULE_KEYS),
            _own_keys("schedule", SCHEDULE_KEYS),
        ],
        "train": [_table(TrainSpec)],
        "sweep": [_table(RangeSpec)],
        "data": [
            _table(DataSpec, ["source"]),
            _section("Files", FileSpec, DataSpec.model_fields),
            _section("Tables", ColumnsSpec, FileSpec.model_fields),
            *_registry(SOURCES, _COMMON),
            _section("`resample`", ResampleSpec, prefix="resample."),
            _section("`split`", SplitSpec, prefix="split."),
            _section("`augment`", AugmentSpec, prefix="augment."),
        ],
    }
    return {name: "\n\n".join(texts) for name, texts in parts.items()}
