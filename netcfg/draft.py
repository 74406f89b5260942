"""A config with every section checked on its own, before the data and shapes are known."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainnet.common.errors import ConfigError, Diagnostic, Source, Span
from trainnet.netcfg import hints
from trainnet.netcfg.fields import folded
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import LayerSpec
from trainnet.netcfg.layers.rnn import RnnSpec
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.netcfg.parsing import overrides as overriding
from trainnet.netcfg.parsing.checking import as_mapping, check_section, check_selected, shown
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.document import Node, parse, read_source
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.parsing.sweep import Dimension, Values, check_sweep
from trainnet.netcfg.sections.data import PATH_KEYS, SOURCES, DataSpec
from trainnet.netcfg.sections.loss import LOSSES, LossSpec
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.netcfg.sections.top_level import InputSpec, TopLevel, TrainSpec

MAX_LAYERS = 1000
_SHAPELESS_KEYS = ("split", "normalize", "augment")
_EXAMPLE = "a small one: `{data: mnist, layers: [linear]}`"


@dataclass(frozen=True)
class LayerDraft:
    name: str
    key: str
    node: Node
    spec: LayerSpec | None  # None: it has errors
    children: tuple["LayerDraft", ...] = ()

    @property
    def count(self) -> int:
        """Layers after repeats and stacking."""
        if isinstance(self.spec, SequentialSpec):
            return self.spec.repeat * max(sum(child.count for child in self.children), 1)
        return self.spec.num_layers if isinstance(self.spec, RnnSpec) else 1

    def span(self, key: str = "type") -> Span:
        return self.node.items.get(key, self.node.at("type")).span


@dataclass(frozen=True)
class Draft:
    """A section is None when it has errors, which are in `report`, or is absent."""

    root: Node
    report: Diagnostics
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
        return section in self.root.items and self.root.items[section].value is not None

    def place(self, key: str) -> Span:
        node = self.root.at(*key.split("."))
        return node.place if isinstance(node.value, dict) else node.span

    def located(self, diagnostic: Diagnostic) -> Diagnostic:
        """Point a finding about a key, made elsewhere, at that key's line."""
        if diagnostic.span or not diagnostic.key or not self.has(diagnostic.key.split(".")[0]):
            return replace(diagnostic, file=diagnostic.file or self.source.name)
        return replace(diagnostic, span=self.place(diagnostic.key))

    @property
    def starts_with_rnn(self) -> bool:
        layers = self.layers
        while layers and layers[0].children:
            layers = layers[0].children
        return bool(layers) and isinstance(layers[0].spec, RnnSpec)


def read_draft(path: Path, overrides: Sequence[Override] = ()) -> Draft:
    return parse_draft(read_source(path), overrides)


def parse_draft(source: Source, overrides: Sequence[Override] = ()) -> Draft:
    report, repeats = Diagnostics(), list[Diagnostic]()
    root = parse(source, repeats)
    for diagnostic in repeats:
        report.add(diagnostic)
    _require_mapping(root)
    for override in overrides:
        root = overriding.apply(root, override, report)
    draft = _checked(root, report)
    return _with_sweep(draft) if draft.has("sweep") else draft


def with_values(draft: Draft, values: Values) -> Draft:
    """One trial's draft: the config with these values, and without its `sweep`."""
    report = Diagnostics()
    root = replace(draft.root, value={k: v for k, v in draft.root.items.items() if k != "sweep"})
    for key in sorted(values, key=lambda key: key.count(".")):  # a section before its own keys
        root = overriding.with_value(root, key, values[key], report)
    return _checked(root, report)


def _with_sweep(draft: Draft) -> Draft:
    known = {(error.message, error.span) for error in draft.report.errors}

    def errors_with(values: Values) -> list[Diagnostic]:
        try:
            errors = with_values(draft, values).report.errors
        except ConfigError as error:
            errors = error.diagnostics
        return [error for error in errors if (error.message, error.span) not in known]

    return replace(draft, sweep=check_sweep(draft.root.items["sweep"], errors_with, draft.report))


def _checked(root: Node, report: Diagnostics) -> Draft:
    top = check_section(root, TopLevel, "", "", report)
    given = {key: node for key, node in root.items.items() if node.value is not None}
    blank = Node({}, root.span)

    data = loss = None
    if "data" in given:
        data = check_selected(given["data"], SOURCES, "source", "data", "data", report)
        data = data or _salvaged(given["data"], report)
    if "loss" in given:
        loss = check_selected(given["loss"], LOSSES, "type", "loss", "loss", report)
    solver_node = as_mapping(given.get("solver", blank), "type")
    solver = check_section(solver_node, SolverSpec, "solver", "solver", report)
    train = check_section(given.get("train", blank), TrainSpec, "train", "train", report)
    layers = _layers(root.items["layers"], "layers", report) if "layers" in root.items else ()
    if sum(layer.count for layer in layers) > MAX_LAYERS:
        _too_many_layers(root.items["layers"])
    return Draft(
        root=root,
        report=report,
        name=(top and top.name) or _storable(Path(root.span.source.name).stem),
        data=data and _with_absolute_paths(data, given["data"], report),
        input=check_section(given.get("input", blank), InputSpec, "input", "input", report),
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


def _salvaged(node: Node, report: Diagnostics) -> DataSpec | None:
    """The data without its wrong keys, if those cannot change a shape: the layers are then still
    checked against it."""
    wrong = {key.split(".")[1] for e in report.errors if (key := e.key or "").startswith("data.")}
    is_built_in = folded(node.at("source").text) in ("mnist", "fashion")
    if not is_built_in and not all(hints.closest(key, _SHAPELESS_KEYS) for key in wrong):
        return None
    rest = replace(node, value={k: item for k, item in node.items.items() if k not in wrong})
    return check_selected(rest, SOURCES, "source", "data", "data", Diagnostics())


def _with_absolute_paths(data: DataSpec, node: Node, report: Diagnostics) -> DataSpec:
    paths = {}
    for key in PATH_KEYS:
        if getattr(data, key, None):
            item = node.items[key]
            # Unlike Path's, these two never raise.
            path = item.span.source.folder / os.path.expanduser(item.text)  # noqa: PTH111
            paths[key] = os.path.realpath(path)
            if _storable(paths[key]) != paths[key]:
                message = f"the path {paths[key]} is not UTF-8 text, so a run cannot record it"
                report.error(f"data.{key}", item.span, message, "rename that file or folder")
    return data.model_copy(update=paths)


def _storable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _too_many_layers(node: Node) -> None:
    raise ConfigError(
        f"the network has more than {MAX_LAYERS:,} layers, the limit",
        help="each `repeat` copy and each of an rnn's `num_layers` counts",
        key="layers",
        span=node.place,
    )


def _layers(node: Node, key: str, report: Diagnostics) -> tuple[LayerDraft, ...]:
    if not isinstance(node.value, list) or not node.value:
        report.error(
            key,
            node.place,
            f"`layers` must be a list of at least one layer, got {shown(node)}",
            "start each layer on a line of its own, with `- `",
        )
        return ()
    if len(node.value) > MAX_LAYERS:
        _too_many_layers(node)
    drafts: dict[str, LayerDraft] = {}
    for position, item in enumerate(node.value):
        item = as_mapping(item, "type")
        named = item.at("name").text if "name" in item.items else ""
        name = named or str(position)
        own_key = f"{key}.{name}"
        spec = check_selected(item, LAYERS, "type", own_key, "layer", report)
        children: tuple[LayerDraft, ...] = ()
        if item.at("type").text.lower() == "sequential" and isinstance(
            item.at("layers").value, list
        ):
            children = _layers(item.items["layers"], own_key, report)
        draft = LayerDraft(name, own_key, item, spec, children)
        if "." in name:
            message = f"the layer name `{name}` has a dot"
            advice = "dots join names into tensor names; use `_`"
            report.error(f"{key}.{position}.name", draft.span("name"), message, advice)
        if name in drafts:
            advice = "give each layer its own name; an unnamed layer's is its position, from 0"
            first, second = drafts[name].span("name"), draft.span("name")
            message = f"two layers are named `{name}`"
            report.add(Diagnostic(message, advice, f"{own_key}.name", second, earlier=first))
            draft = replace(draft, name=f"{name}#{position}")
        drafts[draft.name] = draft
    return tuple(drafts.values())
