"""YAML text to a tree of nodes that remember where they were written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from trainnet.common.errors import ConfigError, Diagnostic, Source, Span
from trainnet.common.text import decode
from trainnet.netcfg.parsing.syntax_errors import MAX_DEPTH, explain_binary, explain_syntax

MAX_BYTES = 1 << 20
MAX_NODES = 100_000

Scalar = None | bool | int | float | str

# YAML 1.2's core schema. PyYAML resolves by 1.1, where `1e-3` is text and `no` is false.
_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_DECIMAL = re.compile(r"[-+]?[0-9]{1,100}")
_PREFIXED = re.compile(r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "seq", "map")}
_ODD_SPACES = "\xa0\u2000-\u200b\u202f\u3000"
_QUOTED_OR_SPACES = re.compile(
    rf"""["][^"\n]*"?|'[^'\n]*'?|^[- {_ODD_SPACES}]+|[ {_ODD_SPACES}]+""", re.MULTILINE
)
_TEXT_TAG = "tag:yaml.org,2002:str"


@dataclass(frozen=True)
class Node:
    value: "Scalar | list[Node] | dict[str, Node]"
    span: Span
    key_span: Span | None = None
    text: str = ""  # a scalar as it was written
    garbled: bool = False  # a mapping with a repeated `type`: two items run together

    @property
    def items(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def place(self) -> Span:
        """Return where an error should point to mean the node as a whole."""
        return self.key_span or self.span

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return tuple(item.plain() for item in self.value)
        return self.value

    def at(self, *keys: str) -> "Node":
        """Return the deepest node that exists along `keys`."""
        node = self
        for key in keys:
            if key not in node.items:
                break
            node = node.items[key]
        return node


def read_source(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        reason = "it is a folder" if path.is_dir() else error.strerror
        raise ConfigError(
            f"cannot read the config {path}: {reason}",
            help="give the path of a YAML file",
            file=path,
        ) from error
    explain_binary(path, raw)
    if len(raw) > MAX_BYTES:
        raise ConfigError(
            f"{path} is larger than 1 MiB, the limit for a config",
            help="a config names its data with `data.path`; it does not hold the data",
            file=path,
        )
    try:
        text, _ = decode(raw)
    except UnicodeDecodeError as error:
        readable, _ = decode(raw[: error.start], error.encoding, errors="replace")
        source = Source(str(path), _unix_lines(readable + "\ufffd"))
        raise ConfigError(
            "this character is not UTF-8 or UTF-16 text",
            help="save the file with the encoding UTF-8",
            span=Span(source, len(source.lines), len(source.lines[-1])),
        ) from error
    return Source(str(path), _plain_spaces(_unix_lines(text)), path.parent)


def _unix_lines(text: str) -> str:
    return re.sub("\r\n|[\r\x85\u2028\u2029]", "\n", text)  # all that YAML counts as a line break


def _plain_spaces(text: str) -> str:
    """Turn the odd spaces of web pages into plain ones, wherever a space is syntax."""

    def replaced(match: re.Match[str]) -> str:
        found = match[0]
        starts = text[match.start() - 1 : match.start()] in "\n:,[{"
        ends = text[match.end() : match.end() + 1] in "\n#]}"
        is_syntax = found[0] not in "\"'" and (starts or ends)
        return re.sub(f"[{_ODD_SPACES}]", " ", found) if is_syntax else found

    return _QUOTED_OR_SPACES.sub(replaced, text)


def parse(source: Source, problems: list[Diagnostic], offset: int = 0) -> Node:
    """Parse the document that starts at `offset` of the source. Repeated keys are added to
    `problems`."""
    try:
        return _Composer(source, problems, offset).document()
    except yaml.YAMLError as error:
        raise explain_syntax(source, error, offset) from error


def _scalar(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if _DECIMAL.fullmatch(text):
        return int(text)
    if _PREFIXED.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return text


class _Composer:
    """Builds nodes from parser events, so that the limits hold before any work is done."""

    def __init__(self, source: Source, problems: list[Diagnostic], offset: int) -> None:
        self.source = source
        self.problems = problems
        self.offset = offset
        self.events: Iterator[Any] = yaml.parse(source.text[offset:], Loader=yaml.CBaseLoader)
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # node, node count, height
        self.count = 0
        self.deepest = 0

    def document(self) -> Node:
        root = Node(None, Span(self.source, 1, self.offset + 1))
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), depth=0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise ConfigError(
                        "a second YAML document starts here",
                        help="a config is one document: remove the `---`, or split the file",
                        span=self.span(event, event),
                    )
        return root

    def span(self, first: Any, last: Any) -> Span:
        start = first.start_mark
        end = last.end_mark
        column = start.column + (self.offset if start.line == 0 else 0)
        if end.line == start.line:
            width = end.column - start.column
        else:
            width = len(self.source.lines[start.line].rstrip()) - column
        return Span(self.source, start.line + 1, column + 1, max(width, 1))

    def count_nodes(self, event: Any, count: int, depth: int) -> None:
        """Count new nodes at a depth, and refuse a config that passes either limit."""
        self.count += count
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise ConfigError(
                f"the config is nested deeper than {MAX_DEPTH} levels, the limit",
                help="flatten it; `repeat` on a `sequential` repeats layers without nesting",
                span=self.span(event, event),
            )
        if self.count > MAX_NODES:
            raise ConfigError(
                f"the config has more than {MAX_NODES:,} nodes with aliases expanded, the limit",
                help="look for aliases (`*name`) of lists that hold aliases themselves",
                span=self.span(event, event),
            )

    def node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        if event.tag not in (None, _TEXT_TAG, *_CORE_TAGS):
            raise ConfigError(
                "YAML tags have no meaning in a config",
                help="remove the tag; put text that starts with `!` in quotes",
                span=self.span(event, event),
            )
        count_before = self.count
        deepest_before = self.deepest
        self.deepest = 0
        if isinstance(event, yaml.ScalarEvent):
            self.count_nodes(event, 1, depth)
            is_text = event.tag == _TEXT_TAG or (event.style and event.tag is None)
            value = event.value if is_text else _scalar(event.value)
            node = Node(value, self.span(event, event), text=event.value)
        else:
            self.count_nodes(event, 1, depth + 1)
            children = []
            last = next(self.events)
            while not isinstance(last, yaml.CollectionEndEvent):
                children.append(self.node(last, depth + 1))
                last = next(self.events)
            node = Node(children, self.span(event, last))
            if isinstance(event, yaml.MappingStartEvent):
                node = self.mapping(children, node.span)
        if event.anchor:
            self.anchors[event.anchor] = node, self.count - count_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return node

    def alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self.anchors:
            raise ConfigError(
                f"the alias `*{event.anchor}` has no finished anchor before it",
                help=f"define it above with `&{event.anchor}`; an anchor cannot contain itself",
                span=self.span(event, event),
            )
        node, count, height = self.anchors[event.anchor]
        self.count_nodes(event, count, depth + height)
        return node

    def mapping(self, children: list[Node], span: Span) -> Node:
        own: dict[str, Node] = {}
        pairs = list(zip(children[::2], children[1::2], strict=True))
        # Two layers run together repeat other keys too: that is one mistake, not several.
        garbled = sum(key.value == "type" for key, _ in pairs) > 1
        for key, value in pairs:
            if isinstance(key.value, list | dict):
                raise ConfigError(
                    "a key must be a word, not a list or a mapping",
                    help="look for doubled braces or a misplaced `:`",
                    span=key.span,
                )
            if key.text not in own:
                own[key.text] = replace(value, key_span=key.span)
            elif key.text == "type" or not garbled:
                self.report_repeat(key, own[key.text].place)
        merged: dict[str, Node] = {}
        if merge := own.pop("<<", None):
            for base in reversed(merge.value if isinstance(merge.value, list) else [merge]):
                if not isinstance(base.value, dict):
                    raise ConfigError(
                        "`<<` merges a mapping, or a list of mappings",
                        help="write `<<: *name`, where `&name` marks a mapping",
                        span=merge.place,
                    )
                merged |= base.value
        return Node(merged | own, span, garbled=garbled)

    def report_repeat(self, key: Node, first: Span) -> None:
        """Report a key that is given twice."""
        same_line = first.line == key.span.line
        lines = f"line {first.line}" if same_line else f"lines {first.line} and {key.span.line}"
        advice = "keep one of them"
        if key.text == "type":
            advice = "if a new layer starts here, put `- ` before it; else keep one of them"
        message = f"`{key.text}` is given twice, on {lines}"
        self.problems.append(Diagnostic(message, advice, key.text, key.span, earlier=first))
