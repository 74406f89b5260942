"""A config with every section checked on its own, before the data and shapes are known."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from trainnet.common.errors import ConfigError, Diagnostic, Source, Span
from trainnet.netcfg import hints
from trainnet.netcfg.fields import Spec, folded
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import LayerSpec
from trainnet.netcfg.layers.rnn import RnnSpec
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.netcfg.parsing import overrides as overriding
from trainnet.netcfg.parsing.blocks import layer_lists
from trainnet.netcfg.parsing.checking import as_mapping, check_section, check_selected, shown
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.document import Node, parse, read_source
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.parsing.sweep import Dimension, Values, check_sweep, warn_of_unlike_losses
from trainnet.netcfg.parsing.syntax_errors import MAX_DEPTH
from trainnet.netcfg.sections.data import PATH_KEYS, SOURCES, DataSpec
from trainnet.netcfg.sections.loss import LOSSES, LossSpec
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.netcfg.sections.top_level import InputSpec, TopLevel, TrainSpec, is_hub_address

S = TypeVar("S", bound=Spec)

MAX_LAYERS = 1000
_SHAPELESS_KEYS = ("split", "normalize", "augment")
_EXAMPLE = "a small one: `{data: mnist, layers: [linear]}`"


@dataclass(frozen=True)
class LayerDraft:
    """A layer whose keys are checked, and whose shapes are not yet known."""

    name: str
    key: str
    node: Node
    spec: LayerSpec | None  # None when the layer has errors
    branches: tuple[tuple["LayerDraft", ...], ...] = ()  # of a block, as in `Layer`
    after: tuple["LayerDraft", ...] = ()

    @property
    def children(self) -> tuple["LayerDraft", ...]:
        """Return the layers directly inside a block, in the order that numbers them."""
        return (*(draft for branch in self.branches for draft in branch), *self.after)

    @property
    def count(self) -> int:
        """Return the number of layers, with every repeat and every stacked rnn counted."""
        if isinstance(self.spec, SequentialSpec):
            once = sum(child.count for child in self.children)
            repeated = sum(child.count for child in self.branches[0])
            return max(once, 1) + (self.spec.repeat - 1) * max(repeated, 1)
        if self.branches:
            return 1 + sum(child.count for child in self.children)
        return self.spec.num_layers if isinstance(self.spec, RnnSpec) else 1

    def span(self, key: str = "type") -> Span:
        """Return where the value of `key` stands, or else the layer's type."""
        return self.node.items.get(key, self.node.at("type")).span


@dataclass(frozen=True)
class Draft:
    """A config whose sections were each checked on their own.

    A section is None when it is absent or has errors. `diagnostics` holds those errors.
    """

    root: Node
    diagnostics: Diagnostics
    name: str
    data: DataSpec | None
    input: InputSpec | None
    layers: tuple[LayerDraft, ...]
    loss: LossSpec | None
    solver: SolverSpec | None
    train: TrainSpec | None
    sweep: tuple[Dimension, ...] = ()

    @property
    def source(self) -> Source:
        return self.root.span.source

    def has(self, section: str) -> bool:
        """Return whether the config gives this section a value."""
        return section in self.root.items and self.root.items[section].value is not None

    def place(self, key: str) -> Span:
        """Return where to point for a dotted key, or for the nearest section that exists."""
        node = self.root.at(*key.split("."))
        return node.place if isinstance(node.value, dict) else node.span

    def error(self, key: str, message: str, advice: str) -> None:
        """Add an error that points at a dotted key."""
        self.diagnostics.error(key, self.place(key), message, advice)

    def warn(self, key: str, message: str, advice: str) -> None:
        """Add a warning that points at a dotted key."""
        self.diagnostics.warn(key, self.place(key), message, advice)

    def located(self, diagnostic: Diagnostic) -> Diagnostic:
        """Return a diagnostic that was made elsewhere, pointed at the line of its key."""
        if diagnostic.span or not diagnostic.key or not self.has(diagnostic.key.split(".")[0]):
            return replace(diagnostic, file=diagnostic.file or self.source.name)
        return replace(diagnostic, span=self.place(diagnostic.key))

    @property
    def takes_sequence(self) -> bool:
        """Return whether the layers show that the first axis of a sample is time."""
        kinds = [leaf.spec.type if leaf.spec else "" for leaf in leaf_drafts(self.layers)]
        return kinds[:1] in (["rnn"], ["embedding"]) or bool({"attention", "position"} & {*kinds})


def leaf_drafts(drafts: tuple[LayerDraft, ...]) -> Iterator[LayerDraft]:
    """Yield the layers in order, with each block replaced by the layers inside it."""
    for draft in drafts:
        yield from leaf_drafts(draft.children) if draft.children else (draft,)


def read_draft(path: Path, overrides: Sequence[Override] = ()) -> Draft:
    return parse_draft(read_source(path), overrides)


def parse_draft(source: Source, overrides: Sequence[Override] = ()) -> Draft:
    """Parse a config, apply the overrides and check each section.

    Most errors are collected in the draft. Only those that prevent further checks are raised.
    """
    repeated_keys: list[Diagnostic] = []
    root = parse(source, repeated_keys)
    diagnostics = Diagnostics()
    for diagnostic in repeated_keys:
        diagnostics.add(diagnostic)
    _require_mapping(root)
    for override in overrides:
        root = overriding.apply(root, override, diagnostics)
    draft = _checked(root, diagnostics)
    return _with_sweep(draft) if draft.has("sweep") else draft


def with_values(draft: Draft, values: Values) -> Draft:
    """Return one trial's draft: the config with these values, and without its `sweep`."""
    diagnostics = Diagnostics()
    root = replace(draft.root, value={k: v for k, v in draft.root.items.items() if k != "sweep"})
    for key in sorted(values, key=lambda key: key.count(".")):  # a section before its own keys
        root = overriding.with_value(root, key, values[key], diagnostics)
    return _checked(root, diagnostics)


def _with_sweep(draft: Draft) -> Draft:
    known = {(error.message, error.span) for error in draft.diagnostics.errors}

    def errors_with(values: Values) -> list[Diagnostic]:
        try:
            errors = with_values(draft, values).diagnostics.errors
        except ConfigError as error:
            errors = error.diagnostics
        return [error for error in errors if (error.message, error.span) not in known]

    dimensions = check_sweep(draft.root.items["sweep"], errors_with, draft.diagnostics)
    if not draft.train or draft.train.members == 1:  # members are not compared with each other
        warn_of_unlike_losses(dimensions, draft.diagnostics)
    return replace(draft, sweep=dimensions)


def _checked(root: Node, diagnostics: Diagnostics) -> Draft:
    top = check_section(root, TopLevel, "", "", diagnostics)
    given = {key: node for key, node in root.items.items() if node.value is not None}
    blank = Node({}, root.span)

    data = None
    loss = None
    if "data" in given:
        data = check_selected(given["data"], SOURCES, "source", "data", "data", diagnostics)
        data = data or _salvaged(given["data"], diagnostics)
    if "loss" in given:
        loss = check_selected(given["loss"], LOSSES, "type", "loss", "loss", diagnostics)
    solver_node = as_mapping(given.get("solver", blank), "type")
    solver = check_section(solver_node, SolverSpec, "solver", "solver", diagnostics)
    train = check_section(given.get("train", blank), TrainSpec, "train", "train", diagnostics)
    if train and train.weights and not is_hub_address(train.weights):
        train = _with_absolute_paths(train, "train", ["weights"], given["train"], diagnostics)
    layers: tuple[LayerDraft, ...] = ()
    if "layers" in root.items:
        listed = root.items["layers"]
        _require_layers(listed, "layers", diagnostics)
        if isinstance(listed.value, list):
            layers = _Siblings("layers", diagnostics).checked(listed.value, listed, depth=2)
    if sum(layer.count for layer in layers) > MAX_LAYERS:
        _raise_too_many_layers(root.items["layers"])
    return Draft(
        root=root,
        diagnostics=diagnostics,
        name=(top and top.name) or _storable(Path(root.span.source.name).stem),
        data=data and _with_absolute_paths(data, "data", PATH_KEYS, given["data"], diagnostics),
        input=check_section(given.get("input", blank), InputSpec, "input", "input", diagnostics),
        layers=layers,
        loss=loss,
        solver=solver and solver.with_defaults(),
        train=train and train.with_defaults(),
    )


def _require_mapping(root: Node) -> None:
    if root.value is None:
        raise ConfigError(
            "the config is empty", help=f"a config needs `layers`; {_EXAMPLE}", span=root.span
        )
    if isinstance(root.value, list):
        raise ConfigError(
            "a config is a mapping of sections, but this file is a list",
            help="if these are the layers, put `layers:` on a line above them",
            span=root.span,
        )
    if not isinstance(root.value, dict):
        raise ConfigError(
            "a config is a mapping of sections, but this file has no `key: value` lines",
            help=f"a config names its data with `data.path`; {_EXAMPLE}",
            span=root.span,
        )


def _salvaged(node: Node, diagnostics: Diagnostics) -> DataSpec | None:
    """Return the data section without its wrong keys, if those cannot change a shape.

    The layers can then still be checked against the data.
    """
    error_keys = [error.key or "" for error in diagnostics.errors]
    wrong = {key.split(".")[1] for key in error_keys if key.startswith("data.")}
    is_built_in = folded(node.at("source").text) in ("mnist", "fashion")
    if not is_built_in and not all(hints.closest(key, _SHAPELESS_KEYS) for key in wrong):
        return None
    rest = replace(node, value={k: item for k, item in node.items.items() if k not in wrong})
    return check_selected(rest, SOURCES, "source", "data", "data", Diagnostics())


def _with_absolute_paths(
    spec: S, section: str, keys: Sequence[str], node: Node, diagnostics: Diagnostics
) -> S:
    paths = {}
    for key in keys:
        if getattr(spec, key, None):
            item = node.items[key]
            # Unlike Path's methods, `expanduser` and `realpath` of os.path never raise.
            path = item.span.source.folder / os.path.expanduser(item.text)  # noqa: PTH111
            paths[key] = os.path.realpath(path)
            if _storable(paths[key]) != paths[key]:
                message = f"the path {paths[key]} is not UTF-8 text, so a run cannot record it"
                diagnostics.error(
                    f"{section}.{key}", item.span, message, "rename that file or folder"
                )
    return spec.model_copy(update=paths)


def _storable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _raise_too_many_layers(node: Node) -> None:
    raise ConfigError(
        f"the network has more than {MAX_LAYERS:,} layers, the limit",
        help="each `repeat` copy and each of an rnn's `num_layers` counts",
        key="layers",
        span=node.place,
    )


def _require_layers(node: Node, key: str, diagnostics: Diagnostics) -> None:
    if not isinstance(node.value, list) or not node.value:
        diagnostics.error(
            key,
            node.place,
            f"`layers` must be a list of at least one layer, got {shown(node)}",
            "start each layer on a line of its own, with `- `",
        )


class _Siblings:
    """Checks the layers of one block, or of the top level, which share a numbering and names."""

    def __init__(self, key: str, diagnostics: Diagnostics) -> None:
        self.key = key
        self.diagnostics = diagnostics
        self.by_name: dict[str, LayerDraft] = {}

    def checked(self, items: list[Node], node: Node, depth: int) -> tuple[LayerDraft, ...]:
        """Return the drafts of a list that lies `depth` levels deep. Errors point at `node`."""
        if len(self.by_name) + len(items) > MAX_LAYERS:
            _raise_too_many_layers(node)
        # A run saves each layer as a mapping with lists in it, and must be able to read that back.
        if depth + 2 > MAX_DEPTH:
            raise ConfigError(
                f"written out, these layers are nested deeper than {MAX_DEPTH} levels, the limit",
                help="flatten it; `repeat` on a `sequential` repeats layers without nesting",
                key=self.key,
                span=node.place,
            )
        return tuple(self.layer(as_mapping(item, "type"), depth + 1) for item in items)

    def layer(self, node: Node, depth: int) -> LayerDraft:
        position = len(self.by_name)
        named = node.at("name").text if "name" in node.items else ""
        name = named or str(position)
        key = f"{self.key}.{name}"
        spec = check_selected(node, LAYERS, "type", key, "layer", self.diagnostics)
        draft = LayerDraft(name, key, node, spec)
        if folded(node.at("type").text) in ("sequential", "parallel"):
            draft = self.with_children(draft, depth)
        if "." in name:
            message = f"the layer name `{name}` has a dot"
            advice = "dots join names into tensor names; use `_`"
            name_key = f"{self.key}.{position}.name"
            self.diagnostics.error(name_key, draft.span("name"), message, advice)
        if name in self.by_name:
            advice = "give each layer its own name; an unnamed layer's is its position, from 0"
            first = self.by_name[name].span("name")
            message = f"two layers are named `{name}`"
            self.diagnostics.add(
                Diagnostic(message, advice, f"{key}.name", draft.span("name"), earlier=first)
            )
            draft = replace(draft, name=f"{name}#{position}")
        self.by_name[draft.name] = draft
        return draft

    def with_children(self, block: LayerDraft, depth: int) -> LayerDraft:
        """Return a block with the layers inside it. They are checked even if its keys are wrong."""
        nodes = layer_lists(block.node)
        if ("layers",) in nodes:
            _require_layers(block.node.items["layers"], block.key, self.diagnostics)
        siblings = _Siblings(block.key, self.diagnostics)
        lists = {
            steps: siblings.checked(items, block.node.at(str(steps[0])), depth + len(steps))
            for steps, items in nodes.items()
        }
        if folded(block.node.at("type").text) == "parallel":
            return replace(block, branches=tuple(lists.values()))
        branches = [lists.get(("layers",), ())]
        if block.node.at("residual").value is True:
            branches.append(lists.get(("shortcut",), ()))
        return replace(block, branches=tuple(branches), after=lists.get(("after",), ()))
