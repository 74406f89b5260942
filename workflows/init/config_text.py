"""A config as `init` writes it: short lines with their reasons, and what to tell the user."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from trainnet.common.errors import Diagnostic
from trainnet.common.wording import escaped

_BARE = re.compile(r"[A-Za-z_./][\w./-]*", re.ASCII)
_NOT_TEXT = re.compile(r"true|false|null|\.(inf|nan|\d.*)", re.I)


def written(value: object) -> str:
    """Return the value as YAML on one line."""
    if isinstance(value, dict):
        entries = ", ".join(f"{key}: {written(item)}" for key, item in value.items())
        return "{" + entries + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, str) and _BARE.fullmatch(value) and not _NOT_TEXT.fullmatch(value):
        return value
    return escaped(json.dumps(value, ensure_ascii=False))


def _line(start: str, value: object, comment: str) -> str:
    """Write a value and its comment after `start`. Nested layers get a line each."""
    if isinstance(value, dict) and "layers" in value:
        indent = " " * (len(start) + 1)
        lists = {key: item for key, item in value.items() if isinstance(item, list)}
        lines = [f"{indent}{key}: {written(value[key])}" for key in value if key not in lists]
        for key, layers in lists.items():
            lines += [f"{indent}{key}:", *(_line(f"{indent}  -", layer, "") for layer in layers)]
        return f"{start} " + "\n".join(lines).lstrip()
    line = f"{start} {written(value)}"
    return f"{line}  # {escaped(comment)}" if comment else line


def path_in_config(config: Path, data: Path) -> str:
    """Return the path of `data` as `config` should name it: relative if the two lie close."""
    folder = config.parent.resolve()
    path = data.resolve()
    is_near = any(
        path.is_relative_to(parent) for parent in (folder, *folder.parents[:1]) if parent.name
    )
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def one_or_list(names: tuple[str, ...]) -> object:
    return names[0] if len(names) == 1 else names


@dataclass
class ConfigText:
    """A config that is being put together, with the facts and notes to print beside it."""

    title: str = ""
    data: dict[str, tuple[object, str]] = field(default_factory=dict)  # key -> value and comment
    ideas: list[str] = field(default_factory=list)  # lines of `data` that are commented out
    layers: list[tuple[object, str]] = field(default_factory=list)
    sections: dict[str, tuple[object, str]] = field(default_factory=dict)
    facts: list[tuple[str, str]] = field(default_factory=list)
    read: list[tuple[str, str]] = field(default_factory=list)  # what was read, in short
    notes: list[Diagnostic] = field(default_factory=list)
    given_split: dict[str, object] = field(default_factory=dict)  # the user's keys, which stay

    def choose(self, key: str, value: object, reason: str = "") -> None:
        """Set a key of `data`, and say so when there is a reason to give."""
        self.data[key] = value, reason
        if reason:
            self.facts.append((key, f"{written(value)}: {reason}"))

    @property
    def split(self) -> dict[str, object]:
        """Return the keys of `data.split` that are set so far."""
        keys = self.data.get("split", ({}, ""))[0]
        assert isinstance(keys, dict)
        return keys | self.given_split

    def set_split(self, **keys: object) -> None:
        self.data["split"] = self.split | keys, self.data.get("split", (None, ""))[1]

    @property
    def loss_type(self) -> object:
        """Return the type of the loss, or None if none is set yet."""
        loss = self.sections.get("loss", (None, ""))[0]
        return loss.get("type") if isinstance(loss, dict) else loss

    @property
    def has_classes(self) -> bool:
        """Tell whether the loss is one for classes or labels, as it is if none is set."""
        return self.loss_type in (None, "cross_entropy", "nll", "binary_cross_entropy")

    def extend(self, section: str, keys: dict[str, object], comment: str | None = None) -> None:
        """Add to a section those of `keys` that it lacks. A `comment` replaces the one it has."""
        value, earlier = self.sections[section]
        own = value if isinstance(value, dict) else {"type": value}
        added = {key: item for key, item in keys.items() if key not in own}
        self.sections[section] = own | added, earlier if comment is None else comment

    def text(self) -> str:
        lines = [f"# {escaped(self.title)}", "data:"]
        lines += [_line(f"  {key}:", *entry) for key, entry in self.data.items()]
        lines += [f"  # {escaped(idea)}" for idea in self.ideas]
        rest = {key: _line(f"{key}:", *entry) for key, entry in self.sections.items()}
        if "input" in rest:
            lines.append(rest["input"])
        lines += ["layers:", *(_line("  -", *layer) for layer in self.layers)]
        lines += [rest[key] for key in ("loss", "solver", "train") if key in rest]
        if "sweep" in self.sections:
            choices, comment = self.sections["sweep"]
            assert isinstance(choices, dict)
            lines.append(f"sweep:  # {comment}")
            lines += [_line(f"  {key}:", values, "") for key, values in choices.items()]
        return "\n".join(lines) + "\n"
