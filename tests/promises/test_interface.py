"""Each release's commands, flags, config keys, JSON fields and Python signatures may only grow."""

import json

import click
import pytest

import trainnet
from tests.promises import interface
from tests.promises.growth import breaks

RELEASES = {
    file.stem: json.loads(file.read_text(encoding="utf-8"))
    for file in sorted(interface.RECORDED.glob("*.json"))
}


@pytest.mark.parametrize("section", sorted({name for then in RELEASES.values() for name in then}))
def test_the_interface_has_only_grown(section, cli):
    now = interface.SECTIONS[section](cli)
    for release, then in RELEASES.items():
        found = breaks(then.get(section, now), now)
        assert not found, "\n".join([f"since {release}:", *found])


@pytest.mark.parametrize(
    ("function", "is_break"),
    [
        (lambda a, b=1, *, c=2: 0, False),
        (lambda a, b=1, d=0, *, e=0, c=2: 0, False),
        (lambda a=0, b=1, c=2: 0, False),
        (lambda a, b=1: 0, True),
        (lambda a, renamed=1, *, c=2: 0, True),
        (lambda a, b=5, *, c=2: 0, True),
        (lambda a, b, *, c=2: 0, True),
        (lambda b=1, a=0, *, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, /, b=1, *, c=2: 0, True),
    ],
)
def test_a_changed_signature_is_noticed(function, is_break):
    then = interface.describe_function(lambda a, b=1, *, c=2: 0)
    assert bool(breaks(then, interface.describe_function(function))) == is_break


def test_a_changed_class_is_noticed():
    def described(base, **members):
        return interface.describe_class(type("Error", (base,), members))

    members = {"size": property(len), "show": lambda self: 0}
    then = described(trainnet.InputError, **members)
    assert not breaks(then, described(trainnet.DataError, **members, more=lambda self, a: 0))
    assert breaks(then, described(trainnet.RunError, **members))
    assert breaks(then, described(trainnet.InputError, size=members["size"]))
    assert breaks(then, described(trainnet.InputError, **members | {"size": lambda self: 0}))


def _program(name="go", flags=("-m", "--mode"), words="ab", least=1, more=(), **mode):
    parameters = [
        click.Argument(["file"], type=click.Path()),
        click.Option(flags, type=click.Choice(list(words)), **{"default": "a"} | mode),
        click.Option(["--count"], type=click.IntRange(least)),
        *more,
    ]
    group = click.Group(commands=[click.Command(name, params=parameters)])
    return interface.describe_command(group)


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        ({"words": "abc", "least": 0, "flags": ("-m", "--mode", "--way")}, False),
        ({"more": [click.Option(["--new"]), click.Argument(["more"], required=False)]}, False),
        ({"name": "run"}, True),
        ({"flags": ("--mode",)}, True),
        ({"words": "ac"}, True),
        ({"default": "b"}, True),
        ({"least": 2}, True),
        ({"more": [click.Option(["--new"], required=True)]}, True),
        ({"more": [click.Argument(["new"])]}, True),
    ],
)
def test_a_changed_command_is_noticed(change, is_break):
    assert bool(breaks(_program(), _program(**change))) == is_break


def _schema(required=(), **change):
    keys = {
        "type": {"const": "pool"},
        "size": {"type": "integer", "minimum": 1, "default": 2},
        "mode": {"enum": ["max", "mean"]},
        "levels": {"type": "array", "default": [1]},
    }
    keys = {name: key for name, key in (keys | change).items() if key}
    layer = {"type": "object", "properties": keys, "required": ["type", *required]}
    schema = {"properties": {"layer": {"$ref": "#/$defs/Layer"}}, "$defs": {"Layer": layer}}
    return interface.describe_schema(schema)


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        ({"new": {"type": "string"}, "mode": {"enum": ["min", "max", "mean"]}}, False),
        ({"size": {"type": "number", "default": 2}}, False),
        ({"type": {"const": "pooling"}}, True),
        ({"size": None}, True),
        ({"size": {"type": "integer", "minimum": 1, "default": 3}}, True),
        ({"size": {"type": "integer", "minimum": 1, "maximum": 9, "default": 2}}, True),
        ({"size": {"type": "string", "default": 2}}, True),
        ({"levels": {"type": "array", "default": [1, 2]}}, True),
        ({"mode": {"enum": ["max"]}}, True),
        ({"required": ["mode"]}, True),
        ({"new": {"type": "string"}, "required": ["new"]}, True),
    ],
)
def test_a_changed_config_key_is_noticed(change, is_break):
    assert bool(breaks(_schema(), _schema(**change))) == is_break


@pytest.mark.parametrize(
    ("document", "is_break"),
    [
        ({"rows": [{"count": 7, "new": None}], "more": "text"}, False),
        ({"rows": [{"number": 1}]}, True),
        ({"rows": [{"count": "1"}]}, True),
        ({"rows": {"count": 1}}, True),
    ],
)
def test_a_changed_json_field_is_noticed(document, is_break):
    then = interface.describe_json({"rows": [{"count": 1}]})
    assert bool(breaks(then, interface.describe_json(document))) == is_break
