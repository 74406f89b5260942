"""The docs describe the config format as it is. `--update-snapshots` rewrites the tables."""

import re
from pathlib import Path

import pytest

from tests.support.key_tables import tables
from tests.support.pages import PAGES, check_page, examples, read_page
from trainnet.netcfg.schema import json_schema


def test_the_tables_are_those_of_the_specs(request):
    unused = tables()
    expected = re.sub(
        r"(<!-- keys: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{unused.pop(match[2])}\n{match[3]}",
        read_page("config.md"),
        flags=re.S,
    )
    check_page("config.md", expected, request)
    assert unused == {}


def schema_words(schema):
    """Yield every key and choice in a part of the schema."""
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        yield from schema.get("enum", ())
        yield from schema_words(list(schema.values()))
    elif isinstance(schema, list):
        for item in schema:
            yield from schema_words(item)


def test_every_key_and_choice_is_described():
    text = read_page("config.md")
    words = schema_words(json_schema())
    assert [word for word in words if not re.search(f"[`.]{word}`", text)] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "yaml")], ids=lambda page: page.name
)
def test_examples_validate(page, cli):
    for example in examples(page, "yaml"):
        Path("net.yaml").write_text(example, encoding="utf-8")
        assert cli("validate", "net.yaml", "--json").json["warnings"] == []
