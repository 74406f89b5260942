"""Nodes to specs, with pydantic's errors put into plain words at their place in the file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trainnet.common.errors import Span
from trainnet.common.wording import listing
from trainnet.netcfg import hints
from trainnet.netcfg.fields import Spec, as_tuple, choices, folded
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.parsing.document import Node
from trainnet.netcfg.sections.data import SOURCES
from trainnet.netcfg.sections.loss import LOSSES
from trainnet.netcfg.sections.solver import SolverSpec
from trainnet.netcfg.sections.top_level import InputSpec, TrainSpec

S = TypeVar("S", bound=Spec)
_NO_VALUE = "give it a value, or remove the key to take its default"

_REQUIREMENTS = {
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "`true` or `false`",
    "string_type": "text",
    "string_too_short": "text that is not empty",
    "tuple_type": "a list",
    "model_type": "a mapping of keys to values",
    "greater_than_equal": "at least {ge}",
    "greater_than": "above {gt}",
    "less_than_equal": "at most {le}",
    "less_than": "below {lt}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "requirement": "{requirement}",
}


def shown(node: Node) -> str:
    """Return a value as the user wrote it, short enough for a message."""
    if isinstance(node.value, dict):
        return "a mapping"
    if node.value is None:
        return "nothing"
    if isinstance(node.value, list):
        text = f"[{', '.join(shown(item).strip('`') for item in node.value[:8])}"
        return text + (", ...]" if len(node.value) > 8 else "]")
    return f"`{_short(node.text)}`" if isinstance(node.value, str) else _short(node.text)


def _short(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def _number(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:g}" if isinstance(value, float) else f"{value:,}"
    return str(value)


def _nested_spec(annotation: Any) -> type[Spec] | None:
    candidates = (annotation, *get_args(annotation))
    return next((c for c in candidates if isinstance(c, type) and issubclass(c, Spec)), None)


def as_mapping(node: Node, selector: str) -> Node:
    """Spell out a bare word: `relu` is `{type: relu}`."""
    if isinstance(node.value, str):
        return Node({selector: replace(node, key_span=None)}, node.span, node.key_span)
    return node


def check_selected(
    node: Node,
    registry: Mapping[str, type[S]],
    selector: str,
    key: str,
    noun: str,
    diagnostics: Diagnostics,
) -> S | None:
    """Check a section whose `selector` key picks its spec from `registry`.

    Return None when it has errors. `noun` is what messages call such a section.
    """
    node = as_mapping(node, selector)
    if node.garbled:
        return None
    example = f"`{{{selector}: {next(iter(registry))}, ...}}`"
    if not isinstance(node.value, dict):
        message = f"a {noun} must be a word or a mapping, got {shown(node)}"
        diagnostics.error(key, node.span, message, f"write {example}")
        return None
    if selector not in node.value:
        _missing_selector(node, registry, selector, key, noun, diagnostics)
        return None
    choice = node.value[selector]
    name = next((name for name in registry if folded(name) == folded(choice.text)), None)
    if name is None:
        advice = hints.layer_advice(choice.text) if noun == "layer" else None
        diagnostics.error(
            f"{key}.{selector}",
            choice.span,
            f"unknown {noun} {selector} {shown(choice)}",
            advice or _choice_advice(choice.text, list(registry)),
        )
        return None
    return check_section(node, registry[name], key, name if noun == "layer" else key, diagnostics)


def _missing_selector(
    node: Node,
    registry: Mapping[str, type[Spec]],
    selector: str,
    key: str,
    noun: str,
    diagnostics: Diagnostics,
) -> None:
    advice = f"add `{selector}:` with one of {listing(registry)}"
    span = node.place
    for word, item in node.items.items():
        name = hints.foreign(word, registry)
        if word.startswith(f"{selector}:"):
            advice = f"put a space after the colon: `{word.replace(':', ': ')}`"
        elif name:
            advice = f"write `{selector}: {name}`, with its keys beside it"
        elif word != "name" and hints.closest(word, [selector]):
            advice = f"did you mean `{selector}`?"
        else:
            continue
        span = item.place
        break
    diagnostics.error(f"{key}.{selector}", span, f"this {noun} has no `{selector}`", advice)


def _choice_advice(word: str, options: list[str]) -> str:
    if re.match(r"\w+:\S", word):
        return f"put a space after the colon: `{_short(word).replace(':', ': ', 1)}`"
    guess = hints.closest(word, options)
    if guess:
        return f"did you mean `{guess}`?"
    return f"the choices are {listing(options)}"


def check_section(
    node: Node, spec: type[S], key: str, label: str, diagnostics: Diagnostics
) -> S | None:
    """Return a section as a spec, or None when it has errors.

    `key` is the section's dotted path, and `label` is what messages call it.
    """
    if not isinstance(node.value, dict):
        message = f"`{key}` must be a mapping of keys to values, got {shown(node)}"
        diagnostics.error(key, node.span, message, f"its keys are {listing(spec.config_keys())}")
        return None
    values = node.plain()
    try:
        checked = spec.model_validate(values)
    except ValidationError as failure:
        explainer = _Explainer(node, spec, key, label, diagnostics)
        explainer.explain(failure.errors())
        return None
    valid = True
    for word, item in node.value.items():
        if key and item.value is None and not item.text:  # a blank, unlike `null`, is a slip
            diagnostics.error(
                f"{key}.{word}", item.place, f"{label} `{word}` has no value", _NO_VALUE
            )
            valid = False
    for diagnostic in checked.review():
        target = node.at(*str(diagnostic.key).split("."))
        span = target.place if isinstance(target.value, dict) else target.span
        diagnostics.add(replace(diagnostic, key=f"{key}.{diagnostic.key}", span=span))
        valid &= diagnostic.severity != "error"
    return checked if valid else None


class _Explainer:
    """An explainer turns pydantic's errors for one section into diagnostics."""

    def __init__(
        self, node: Node, spec: type[Spec], key: str, label: str, diagnostics: Diagnostics
    ) -> None:
        self.node = node
        self.spec = spec
        self.key = key
        self.label = label
        self.diagnostics = diagnostics
        self.meant: set[str] = set()  # keys that a misspelt key stands for

    def explain(self, errors: list[ErrorDetails]) -> None:
        for error in sorted(errors, key=lambda error: error["type"] != "extra_forbidden"):
            if error["type"] == "too_short" and len(error["input"]) >= error["ctx"]["min_length"]:
                continue  # only its wrong items are missing
            words = [part for part in error["loc"] if isinstance(part, str)]
            owner = self.spec
            for word in words[:-1]:
                owner = _nested_spec(owner.model_fields[word].annotation) or owner
            if error["type"] == "extra_forbidden":
                self.unknown_key(words, owner)
            elif error["type"] == "missing" and isinstance(error["loc"][-1], str):
                self.missing_key(words, owner)
            else:
                self.bad_value(error, words, owner)

    def add_error(self, words: list[str], span: Span, message: str, advice: str | None) -> None:
        self.diagnostics.error(".".join(filter(None, [self.key, *words])), span, message, advice)

    def unknown_key(self, words: list[str], owner: type[Spec]) -> None:
        word = words[-1]
        options = owner.config_keys()
        glued = re.fullmatch(r"(\w+)[:=] ?(.+)", word)
        guess = hints.foreign(glued[1] if glued else word, options)
        known = f"its keys are {listing(key for key in options if key != 'type')}"
        advice = hints.key_advice(word)
        if not guess and not advice:
            advice = self.elsewhere(word, known)
        if not guess and not advice:
            guess = hints.closest(word, options)
        if glued and guess:
            advice = f"write `{guess}: {_short(glued[2])}`, with a colon and a space"
        elif guess:
            advice = f"did you mean `{guess}`?"
        elif re.match(r"[0-9]", word):
            advice = "a comma ends a value here: write 0.5, not 0,5, and put lists in `[ ]`"
        self.meant.add(guess or "")
        place = " ".join(filter(None, [self.label, *(f"`{word}`" for word in words[:-1])]))
        message = f"{place or 'a config'} has no key `{_short(word)}`"
        self.add_error(words, self.node.at(*words).place, message, advice or known)

    def elsewhere(self, word: str, known: str) -> str | None:
        """Return advice for a key that is right in another place. `known` lists the right keys."""
        if self.key.startswith("layers"):
            owners = [name for name, spec in LAYERS.items() if word in spec.config_keys()]
            if owners:
                return f"`{word}` belongs to {listing(owners)}, not to `{self.label}`; {known}"
        for section, registry in (("data", SOURCES), ("loss", LOSSES)):
            owners = [name for name, kind in registry.items() if word in kind.config_keys()]
            if owners and self.key == section:
                return f"`{word}` applies only to {listing(owners)}; {known}"
        sections: list[tuple[str, type[Spec]]] = [
            ("train", TrainSpec),
            ("solver", SolverSpec),
            ("input", InputSpec),
            *(("data", spec) for spec in SOURCES.values()),
        ]
        for section, spec in sections:
            if section != self.key and word != "type" and word in spec.config_keys():
                return f"`{word}` belongs under `{section}`"
        if self.key and word in ("data", "input", "layers", "loss", "solver", "train"):
            return f"`{word}` is a section of its own: remove its indent"
        return None

    def missing_key(self, words: list[str], owner: type[Spec]) -> None:
        if words[-1] not in self.meant:
            span = self.node.at("type" if self.key.startswith("layers") else "").place
            message = f"{self.label or 'a config'} needs `{'.'.join(words)}`"
            about = owner.model_fields[words[-1]].description or ""
            self.add_error(
                words, span, message, f"add `{words[-1]}`: {about[:1].lower()}{about[1:-1]}"
            )

    def bad_value(self, error: ErrorDetails, words: list[str], owner: type[Spec]) -> None:
        node = self.node.at(*words)
        field = next(f for name, f in owner.model_fields.items() if words[-1] in (name, f.alias))
        bounds = {name: _number(value) for name, value in error.get("ctx", {}).items()}
        requirement = _REQUIREMENTS.get(error["type"], "another kind of value").format(**bounds)
        advice = self.value_advice(words[-1], node, error["type"])
        if error["type"] == "literal_error":
            options = choices(field.annotation)
            if options:
                requirement = f"one of {listing(options)}"
                guess = hints.closest(node.text, options)
                advice = f"did you mean `{guess}`?" if guess else None
            else:  # only `version` has a choice that is no word
                requirement = bounds["expected"]
                advice = "a newer format needs a newer trainnet"
        index = error["loc"][-1]
        got = node
        subject = f"{self.label} `{'.'.join(words)}`".strip()
        if error["type"] == "missing":
            requirement = "a list of two numbers"
        elif isinstance(index, int) and isinstance(node.value, list):
            subject = f"each item of {subject}"
            got = node.value[index]
        elif requirement.startswith("at ") and isinstance(node.value, list):
            got = node.value[0] if len(node.value) == 1 else node
        span = got.span if isinstance(index, int) else node.span
        message = f"{subject} must be {requirement}, got {shown(got)}"
        self.add_error(words, node.place if node.value is None else span, message, advice)

    def value_advice(self, key: str, node: Node, kind: str) -> str | None:
        """Return advice for a common way to mistype a value. `kind` is pydantic's error type."""
        text = node.text.lower()
        padding = self.node.items.get("padding")
        if key == "stride" and padding and 0 in as_tuple(node.plain()) and _is_positive(padding):
            return (
                f"`padding` is {shown(padding)}; if the two are swapped, "
                f"write `stride: {shown(padding)}` and `padding: {shown(node)}`"
            )
        if node.value is None:
            return _NO_VALUE
        if key == "padding" and text == "valid":
            return "write `padding: 0`"
        if kind == "bool_type" and text in ("true", "false"):
            return "write it without quotes"
        if kind == "bool_type" and text in ("yes", "no", "on", "off", "1", "0"):
            return f"write `{'true' if text in ('yes', 'on', '1') else 'false'}`"
        if re.fullmatch(r"-?[0-9]+,[0-9]+|[0-9][0-9_, ']*[0-9]{3}", text) and node.value == text:
            return "write numbers with a decimal point and no separators, such as 0.01 or 10000"
        if re.fullmatch(r"\(?[0-9]+( ?[,x] ?[0-9]+)+,?\)?", text):
            return f"write a list in square brackets: `[{', '.join(re.findall('[0-9]+', text))}]`"
        if isinstance(node.value, str) and re.fullmatch(r"[0-9.]+(e-?[0-9]+)?", text):
            return "write it without quotes" if node.span.width > len(text) else None
        if kind == "tuple_type" and not isinstance(node.value, dict):
            return f"write `[{node.text}]`"
        return None


def _is_positive(node: Node) -> bool:
    return all(type(item) is int and item > 0 for item in as_tuple(node.plain()))
