"""Writes a config back as YAML."""

from typing import Any

import yaml

from trainnet.netcfg.draft import Draft, LayerDraft
from trainnet.netcfg.fields import Spec
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.parallel import ParallelSpec
from trainnet.netcfg.sections.data import PATH_KEYS


def written_yaml(draft: Draft) -> str:
    """Return a config as it was written and overridden, in a form that works from any folder."""
    document: Any = draft.root.plain()
    for key in PATH_KEYS:
        if getattr(draft.data, key, None):
            document["data"][key] = getattr(draft.data, key)
    if draft.train and draft.train.weights:
        document["train"]["weights"] = draft.train.weights
    return as_yaml({"name": draft.name} | document)


def as_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML would leave `1e3` bare, which YAML 1.2 reads as a number.
        style = None if data[:1].isalpha() or data[:1] == "/" else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)


_Dumper.add_representer(str, _Dumper.represent_str)


def dump(spec: Spec) -> dict[str, Any]:
    """Return the keys that a config would write for a spec."""
    return spec.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)


def dump_layers(drafts: tuple[LayerDraft, ...], layers: tuple[Layer, ...]) -> list[object]:
    """Return the layers with every key filled in, and with each `repeat` written once."""
    dumped: list[object] = []
    for draft, layer in zip(drafts, layers, strict=False):  # `layers` holds every repeat
        mapping = dump(layer.spec)
        if mapping.get("frozen") and not getattr(draft.spec, "frozen", False):
            del mapping["frozen"]  # a block handed it down
        if layer.branches:
            mapping |= _dump_lists(draft, layer)
        dumped.append(mapping)
    return dumped


def _dump_lists(draft: LayerDraft, block: Layer) -> dict[str, object]:
    """Return a block's lists of layers, by their keys."""
    pairs = zip(draft.branches, block.branches, strict=True)
    branches = [dump_layers(drafts, layers) for drafts, layers in pairs]
    if isinstance(block.spec, ParallelSpec):
        return {"branches": branches}
    lists = dict(zip(("layers", "shortcut"), branches, strict=False))
    lists["after"] = dump_layers(draft.after, block.after)
    return {key: layers for key, layers in lists.items() if layers}
