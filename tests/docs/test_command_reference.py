"""`commands.md` describes each command, and each spelling of each of its options."""

import re

import click
import pytest

from tests.support.pages import PAGES, read_page
from trainnet.cli.main import trainnet


def commands_in(group, prefix):
    """Yield the full name of each command below a group, and the command."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands_in(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def missing_options(command, text):
    """Return the command's options that are not in the text as whole words."""
    named = re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", text)
    options = [param for param in command.params if isinstance(param, click.Option)]
    spellings = [word for option in options for word in (*option.opts, *option.secondary_opts)]
    return [word for word in spellings if word not in named]


def undescribed(page):
    """List what is neither in its command's own row nor in the section on shared options."""
    shared = re.search(r"^## Options\n(.*?)^## ", page, re.S | re.M)[1]
    found = []
    for name, command in commands_in(trainnet, "trainnet"):
        rows = re.findall(rf"^\| `{name}[ `].*", page, re.M)
        if not rows:
            found.append(name)
        text = "\n".join([*rows, shared])
        found += [f"{name} {option}" for option in missing_options(command, text)]
    return found


def test_every_command_and_option_is_described():
    assert undescribed(read_page("commands.md")) == []


def test_the_options_of_trainnet_itself_are_described():
    assert missing_options(trainnet, "\n".join(map(read_page, PAGES))) == []


@pytest.mark.parametrize(
    ("removed", "lost"),
    [
        (r"(?<![\w-])-o\b", "trainnet predict -o"),  # `--out` and `--output` contain it
        (r"--out\b", "trainnet train --out"),  # `--output` starts with it
        (r"(?<=`trainnet init )(.*)--from", "trainnet init --from"),  # `load-dataset` has one too
        (r"`trainnet rnn test", "trainnet rnn test"),
    ],
)
def test_a_missing_description_is_noticed(removed, lost):
    assert lost in undescribed(re.sub(removed, "", read_page("commands.md")))
