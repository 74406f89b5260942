"""The `sweep` section: which keys a search may change, and to what."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Number, Positive, Spec
from trainnet.netcfg.parsing.checking import check_section, shown
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.document import Node, Scalar

MAX_KEYS = 50
MAX_CHOICES = 100
_MAX_COMPANIONS = 20  # tried before a value counts as wrong; each try checks the whole config
_FIXED = ("version", "name", "sweep", "train.monitor", "train.members")
_FORMS = "write a list, such as `[16, 32]`, or a range, such as `{low: 1e-4, high: 0.1, log: true}`"

Values = dict[str, Node]  # by dotted key
Checker = Callable[[Values], list[Diagnostic]]  # the errors that these values add to the config


class RangeSpec(Spec):
    """Any number between two ends; whole numbers for a key that takes no others."""

    low: Number = Field(description="The smallest value.")
    high: Number = Field(description="The largest value.")
    log: bool = Field(False, description="Give each power of ten the same chance.")
    step: Positive | None = Field(None, description="Take only `low` plus multiples of this.")

    def review(self) -> Iterator[Diagnostic]:
        if self.low > self.high:
            message = f"sweep `low` must not be above `high`, got {self.low:g} and {self.high:g}"
            yield key_error("low", message, "swap them")
        elif self.log and self.low <= 0:
            message = f"sweep `low` must be above 0 with `log: true`, got {self.low:g}"
            yield key_error("low", message, "write a small number, such as 1e-6, or remove `log`")
        if self.log and self.step:
            yield key_error("step", "a sweep range takes `log` or `step`, not both", "remove one")


@dataclass(frozen=True)
class Dimension:
    """One swept key, with the range or the choices that it may take."""

    key: str
    node: Node
    range: RangeSpec | None  # None when `node` lists the choices
    is_whole: bool = False

    @property
    def choices_or_ends(self) -> list[Node]:
        """Return every choice, or the two ends of a range."""
        listed = self.node.value
        nodes = listed if isinstance(listed, list) else map(self.node.at, ("low", "high"))
        return [replace(node, key_span=self.node.place) for node in nodes]

    @property
    def labels(self) -> list[Scalar]:
        """Return the choices as a database can hold them, with lists and mappings as JSON."""
        return [
            json.dumps(node.plain()) if isinstance(node.value, list | dict) else node.value
            for node in self.choices_or_ends
        ]

    def value(self, drawn: Scalar) -> Node:
        """Return the config node for a drawn label, or for a number of the range."""
        if self.range:
            return replace(self.node, value=drawn, text=str(drawn))
        return self.choices_or_ends[self.labels.index(drawn)]


def check_sweep(
    section: Node, errors_with: Checker, diagnostics: Diagnostics
) -> tuple[Dimension, ...]:
    """Return the swept keys, after trying their values in the config with `errors_with`."""
    entries = dict(_flattened(section, ""))
    if not 1 <= len(entries) <= MAX_KEYS:
        got = f"{len(entries)} keys" if isinstance(section.value, dict) else shown(section)
        message = f"`sweep` must map 1 to {MAX_KEYS} dotted keys to their values, got {got}"
        diagnostics.error("sweep", section.place, message, "such as `train.batch_size: [16, 32]`")
        return ()
    found = [_dimension(key, node, diagnostics) for key, node in entries.items()]
    dimensions = [dimension for dimension in found if dimension]
    return tuple(
        _tried(dimension, dimensions, errors_with, diagnostics) for dimension in dimensions
    )


def _flattened(node: Node, prefix: str) -> Iterator[tuple[str, Node]]:
    """Yield each dotted key with its values. Keys may be nested, as `--set` leaves them."""
    for key, item in node.items.items():
        is_range = any(word in item.items for word in RangeSpec.config_keys())
        if not is_range and any(isinstance(x.value, list | dict) for x in item.items.values()):
            yield from _flattened(item, f"{prefix}{key}.")
        else:
            yield prefix + key, item


def _dimension(key: str, node: Node, diagnostics: Diagnostics) -> Dimension | None:
    own_key = f"sweep.{key}"
    if not all(key.split(".")) or any(f"{key}.".startswith(f"{fixed}.") for fixed in _FIXED):
        advice = "name a key as `--set` does, such as `solver.learning_rate`"
        diagnostics.error(own_key, node.place, f"`{key}` cannot be swept", advice)
        return None
    if isinstance(node.value, dict):
        spec = check_section(node, RangeSpec, own_key, "sweep", diagnostics)
        return Dimension(key, node, spec) if spec else None
    if not isinstance(node.value, list) or not 1 <= len(node.value) <= MAX_CHOICES:
        message = f"sweep `{key}` must be a range or 1 to {MAX_CHOICES} choices, got {shown(node)}"
        diagnostics.error(own_key, node.place if node.value is None else node.span, message, _FORMS)
        return None
    dimension = Dimension(key, node, None)
    labels = dimension.labels
    for at, choice in enumerate(node.value):
        if labels[at] in labels[:at]:
            message = f"sweep `{key}` lists {shown(choice)} twice"
            diagnostics.error(own_key, choice.span, message, "keep one of them")
    return dimension


def _tried(
    dimension: Dimension, every: list[Dimension], errors_with: Checker, diagnostics: Diagnostics
) -> Dimension:
    """Try a dimension's values in the config, and return it with `is_whole` settled.

    A key that takes none of its values is an error. One that takes only some gets a warning, since
    the others merely cost trials.
    """
    key = dimension.key
    spec = dimension.range
    others = [other for other in every if other is not dimension]
    # A value may need another swept key's, as a momentum needs a solver that has one.
    companions = ({other.key: node} for other in others for node in other.choices_or_ends)
    settings = [{}, *islice(companions, _MAX_COMPANIONS)]

    def fault(node: Node) -> Diagnostic | None:
        if any(not errors_with(setting | {key: node}) for setting in settings):
            return None
        return replace(errors_with({key: node})[0], key=f"sweep.{key}")

    tried = dimension.choices_or_ends
    if spec and spec.low.is_integer() and spec.high.is_integer():
        is_stepped = spec.step is None or spec.step.is_integer()
        is_whole = is_stepped and fault(dimension.value(spec.high - 0.5)) is not None
        dimension = replace(dimension, is_whole=is_whole)
    faults = [found for found in map(fault, tried) if found]
    if spec and not dimension.is_whole and not faults:
        # Both ends fit, but a value between them may not.
        inside = spec.low + spec.step if spec.step else spec.low + (spec.high - spec.low) / 2**0.5
        inside_fault = fault(dimension.value(inside))
        if inside_fault:
            faults.append(inside_fault)
    for found in faults:
        if len(faults) < len(tried):
            advice = "a trial that draws it is recorded as invalid"
            found = replace(found, severity="warning", help=advice)
        diagnostics.add(found)
    return dimension


def warn_of_unlike_losses(dimensions: Sequence[Dimension], diagnostics: Diagnostics) -> None:
    """Warn of each swept key that would make the trials' validation losses mean other things."""
    advice = "trials may not be comparable; set `train.monitor` to a score other than `loss`"
    for dimension in dimensions:
        key = dimension.key
        if key.split(".")[0] == "loss" or key.startswith("data.split"):
            message = f"sweeping `{key}` changes what the validation loss measures"
            diagnostics.warn(f"sweep.{key}", dimension.node.place, message, advice)
