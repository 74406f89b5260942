"""Command-line settings, laid over a config's nodes before anything is checked."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from trainnet.common.errors import ConfigError, Source, Span
from trainnet.common.wording import listing
from trainnet.netcfg import hints
from trainnet.netcfg.fields import Spec, folded
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import Filler
from trainnet.netcfg.layers.parallel import ParallelSpec
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.netcfg.parsing.blocks import Steps, layer_lists
from trainnet.netcfg.parsing.checking import as_mapping
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.document import Node, parse
from trainnet.netcfg.parsing.syntax_errors import MAX_DEPTH
from trainnet.netcfg.sections.augment import AugmentSpec
from trainnet.netcfg.sections.data import SOURCES, ResampleSpec, SplitSpec
from trainnet.netcfg.sections.loss import LOSSES
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.netcfg.sections.top_level import InputSpec, TopLevel, TrainSpec, as_written

MOMENTUM_OPTION = "--momentum"
# Option -> the config key that it sets. Values stay text, and are checked with the config.
_OPTION_KEYS = {
    "batch_size": "train.batch_size",
    "learning_rate": "solver.learning_rate",
    "momentum": "solver.momentum",
    "epochs": "train.epochs",
    "seed": "train.seed",
    "members": "train.members",
    "precision": "train.precision",
}
_SECTIONS: dict[str, Iterable[type[Spec]]] = {
    "": [TopLevel],
    "data": SOURCES.values(),
    "split": [SplitSpec],
    "augment": [AugmentSpec],
    "resample": [ResampleSpec],
    "input": [InputSpec],
    "filler": [Filler],
    "loss": LOSSES.values(),
    "solver": [SolverSpec],
    "train": [TrainSpec],
}


@dataclass(frozen=True)
class Override:
    """An override sets `key` to the YAML in `value`. `option` is how the user spelled it."""

    key: str
    value: str
    option: str = "--set"

    @classmethod
    def of_setting(cls, setting: str) -> "Override":
        """Parse the `dotted.key=value` that follows `--set`."""
        key, equals, value = setting.partition("=")
        if not equals or not all(key.strip().split(".")):
            raise ConfigError(
                f"`--set` takes `dotted.key=value`, got `{setting}`",
                help="for example `--set solver.learning_rate=1e-3`",
            )
        return cls(key.strip(), value)

    @classmethod
    def of_path(cls, key: str, path: Path) -> "Override":
        """Set `key` to a path that `--data` gave, or that stands in for one."""
        return cls(key, _quoted(str(path)), "--data")

    @classmethod
    def of_weights(cls, weights: Path) -> "Override":
        """Set `train.weights` to the path or the address that `--weights` gave."""
        return cls("train.weights", _quoted(as_written(weights)), "--weights")


def _quoted(text: str) -> str:
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).strip()


def of_options(values: Mapping[str, str | None]) -> list[Override]:
    """Return an override for each option, such as `batch_size` or `epochs`, that has a value."""
    overrides = []
    for name, key in _OPTION_KEYS.items():
        value = values.get(name)
        if value is not None:
            overrides.append(Override(key, value, f"--{name.replace('_', '-')}"))
    return overrides


def apply(root: Node, override: Override, diagnostics: Diagnostics) -> Node:
    """Return a new tree with the override in it. `null` removes a key, restoring its default."""
    prefix = f"--set {override.key}=" if override.option == "--set" else f"{override.option} "
    source = Source("command line", prefix + " ".join(override.value.splitlines()))
    if override.option == "--set":
        key_span = Span(source, 1, len("--set ") + 1, len(override.key))
    else:
        key_span = Span(source, 1, 1, len(override.option))
    try:
        keys = _levels(override.key, key_span)
        if not override.value.strip():
            advice = "to get the default back, write `null`"
            raise ConfigError(f"`{prefix.strip()}` has no value", help=advice, span=key_span)
        if override.value in (",", "|", "-", "?", "\t") or override.value.startswith("%"):
            source = replace(source, text=prefix + json.dumps(override.value))  # YAML needs quotes
        value = replace(parse(source, diagnostics.items, len(prefix)), key_span=key_span)
        if isinstance(value.value, str) and override.value.startswith(f"{value.text} #"):
            value = replace(value, value=override.value, text=override.value)  # no comments here
        if override.option == MOMENTUM_OPTION:
            keys, value = _as_first_beta(root, keys, value)
        return _set(root, keys, value, "")
    except ConfigError as error:
        for diagnostic in error.diagnostics:
            diagnostics.add(replace(diagnostic, key=override.key))
        return root


def with_value(root: Node, key: str, value: Node, diagnostics: Diagnostics) -> Node:
    """Return a new tree in which `key` has a value that was written elsewhere in the config."""
    try:
        return _set(root, _levels(key, value.place), value, "")
    except ConfigError as error:
        for diagnostic in error.diagnostics:
            diagnostics.add(replace(diagnostic, key=key))
        return root


def _levels(key: str, span: Span) -> list[str]:
    keys = key.split(".")
    if len(keys) > MAX_DEPTH:
        raise ConfigError(f"the key has more than {MAX_DEPTH} levels, the limit", span=span)
    return keys


def _as_first_beta(root: Node, keys: list[str], value: Node) -> tuple[list[str], Node]:
    """Redirect `--momentum` to the first of `betas` when the solver is Adam or AdamW."""
    solver = as_mapping(root.items.get("solver", root), "type")
    if folded(solver.at("type").text) not in ("adam", "adamw"):
        return keys, value
    betas = solver.items["betas"].value if "betas" in solver.items else None
    second = betas[1:] if isinstance(betas, list) else [Node(0.999, value.span)]
    return ["solver", "betas"], replace(value, value=[value, *second], text="")


def _set(node: Node, keys: list[str], value: Node, name: str) -> Node:
    """Return a copy of `node` with `value` at the path `keys`. `name` is the key of `node`."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(node.value, list):
        items = list(node.value)
        index = _find(items, key, name, value)
        items[index] = _set(items[index], rest, value, key)
        return replace(node, value=items)
    node = as_mapping(node, "source" if name == "data" else "type")
    if node.value is not None and not isinstance(node.value, dict):
        raise ConfigError(f"`{name}` is a single value, so it has no `{key}`", span=value.place)
    entries = dict(node.items)
    if name and _names_a_child(node, key):
        return _set_in_child(node, keys, value, name)
    if not rest and value.value is None and (key in entries or _is_key_of(name, key)):
        entries.pop(key, None)
    else:
        absent = Node(None, value.place, value.place)
        entries[key] = _set(entries.get(key, absent), rest, value, key)
    return replace(node, value=entries)


def _names_a_child(node: Node, key: str) -> bool:
    """Return whether `node` is a block, and `key` is meant for a layer in it and not for itself."""
    lists = layer_lists(node).values()
    if not lists or key in node.items:
        return False
    names = [item.at("name").text for layers in lists for item in layers if "name" in item.items]
    return key in names or key not in (*SequentialSpec.config_keys(), *ParallelSpec.config_keys())


def _set_in_child(block: Node, keys: list[str], value: Node, name: str) -> Node:
    """Follow a path that names a block's layer directly, without the key of its list."""
    children = {
        (*steps, position): item
        for steps, layers in layer_lists(block).items()
        for position, item in enumerate(layers)
    }
    key, *rest = keys
    steps = list(children)[_find(list(children.values()), key, name, value)]
    return _replaced(block, steps, _set(children[steps], rest, value, key))


def _replaced(node: Node, steps: Steps, new: Node) -> Node:
    """Return a copy of `node` with `new` at the end of `steps`."""
    if not steps:
        return new
    step = steps[0]
    if isinstance(step, str):
        inner = _replaced(node.items[step], steps[1:], new)
        return replace(node, value=node.items | {step: inner})
    assert isinstance(node.value, list)
    items = list(node.value)
    items[step] = _replaced(items[step], steps[1:], new)
    return replace(node, value=items)


def _is_key_of(section: str, key: str) -> bool:
    """Return whether the section has this key. Any other is kept, to be reported as misspelt."""
    return any(key in spec.config_keys() for spec in _SECTIONS.get(section, LAYERS.values()))


def _find(items: list[Node], key: str, name: str, value: Node) -> int:
    """Return the index of the list item whose name, or else whose position, is `key`."""
    positions = [str(index) for index in range(len(items))]
    names = [
        item.items["name"].text if "name" in item.items else position
        for position, item in zip(positions, items, strict=True)
    ]
    for spelled in (names, positions):
        if key in spelled:
            return spelled.index(key)
    guess = hints.closest(key, names)
    raise ConfigError(
        f"`{name}` has nothing named `{key}`",
        help=f"did you mean `{guess}`?" if guess else f"it has {listing(names, 30)}",
        span=value.place,
    )
