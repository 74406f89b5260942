"""A config as it counts towards a sweep's name, which must not change when trainnet gains keys.

Release 0.1.0 hashed the resolved config with every default written out. A key that came later is
left out while it has its default, so the sweeps of every release keep their names.
"""

from typing import Any

import yaml

from trainnet.netcfg.config import Config
from trainnet.netcfg.fields import Spec
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.sections.data import PATH_KEYS

_DATA = ("split", "normalize")
_FILES = (*_DATA, "missing", "missing_values")
_WINDOWS = ("horizon", "lead", "relative")
_WEIGHTED = ("filler", "frozen")

# The keys whose defaults release 0.1.0 wrote out. This is a record of that release: never add a
# key to it. A default of null was not written, so it needs no entry.
_HASHED_DEFAULTS: dict[str, tuple[str, ...]] = {
    # `data`, by source
    "mnist": _DATA,
    "fashion": _DATA,
    "mackey_glass": (*_DATA, *_WINDOWS, "window", "length", "tau"),
    "series": (*_FILES, *_WINDOWS, "calendar", "known"),
    "table": _FILES,
    "sequences": _FILES,
    "images": _FILES,
    "arrays": _FILES,
    # layers, by type
    "batch_norm": (*_WEIGHTED, "momentum", "epsilon"),
    "convolution": (*_WEIGHTED, "stride", "padding", "dilation", "bias"),
    "dropout": ("probability", "spatial"),
    "leaky_relu": ("slope",),
    "linear": (*_WEIGHTED, "bias"),
    "pooling": ("mode", "global", "padding", "rounding"),
    "rnn": (
        *_WEIGHTED,
        "rnn_type",
        "num_layers",
        "direction_mode",
        "input_mode",
        "dropout_probability",
        "output",
    ),
    "sequential": ("repeat", "residual"),
    # `loss`, by type
    "cross_entropy": ("label_smoothing",),
    "huber": ("delta",),
    "quantile": ("quantiles",),
    # other mappings, by key
    "augment": ("shift", "rotate", "flip"),
    "filler": ("type",),
    "resample": ("how", "empty"),
    "solver": ("type", "weight_decay", "l1", "accumulate", "warmup_steps", "schedule"),
    "split": ("validation", "seed"),
    "train": ("batch_size", "shuffle", "seed", "monitor", "checkpoint_seconds", "precision"),
}


def hashed_config(config: Config) -> dict[str, Any]:
    """Return the resolved config without its paths, and without later keys at their defaults."""
    document: dict[str, Any] = yaml.safe_load(config.to_yaml())
    if config.data:
        _drop_later_defaults(document["data"], config.data, config.data.source)
        for key in PATH_KEYS:
            document["data"].pop(key, None)
    _drop_from_layers(document["layers"], config.layers)
    _drop_later_defaults(document["loss"], config.loss, config.loss.type)
    _drop_later_defaults(document["solver"], config.solver, "solver")
    _drop_later_defaults(document["train"], config.train, "train")
    document["train"].pop("weights", None)
    return document


def _drop_from_layers(mappings: list[dict[str, Any]], layers: tuple[Layer, ...]) -> None:
    for mapping, layer in zip(mappings, layers, strict=False):  # `layers` holds every repeat
        if layer.branches:
            lists = mapping.get("branches") or [mapping["layers"], mapping.get("shortcut", [])]
            for inner, branch in zip(lists, layer.branches, strict=False):
                _drop_from_layers(inner, branch)
            _drop_from_layers(mapping.get("after", []), layer.after)
        _drop_later_defaults(mapping, layer.spec, layer.spec.type)


def _drop_later_defaults(mapping: dict[str, Any], spec: Spec, kind: str) -> None:
    """Remove from `mapping`, which is `spec` as written out, the defaults of later keys."""
    for name, field in type(spec).model_fields.items():
        key = field.alias or name
        value = getattr(spec, name)
        is_default = value == field.get_default(call_default_factory=True)
        if is_default and key not in _HASHED_DEFAULTS.get(kind, ()):
            mapping.pop(key, None)
        elif isinstance(value, Spec):
            _drop_later_defaults(mapping[key], value, key)
