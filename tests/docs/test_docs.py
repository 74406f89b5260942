"""The docs say what the code does. `--update-snapshots` rewrites the config reference's tables."""

import re
from pathlib import Path

import pytest

from tests.support.key_tables import tables
from trainnet.cli.main import trainnet
from trainnet.netcfg.schema import json_schema

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_config_reference_is_true_to_the_schema(request):
    page, current = ROOT / "docs" / "config.md", tables()
    text = page.read_text(encoding="utf-8")
    expected = re.sub(
        r"(<!-- keys: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{current.pop(match[2])}\n{match[3]}",
        text,
        flags=re.S,
    )
    if request.config.getoption("--update-snapshots"):
        page.write_text(text := expected, encoding="utf-8")
    assert (text, current) == (expected, {})
    assert [
        word for word in schema_words(json_schema()) if not re.search(f"[`.]{word}`", text)
    ] == []


def schema_words(schema):
    """Every key and choice."""
    if isinstance(schema, dict):
        yield from (*schema.get("properties", ()), *schema.get("enum", ()))
    if isinstance(schema, dict | list):
        for item in schema.values() if isinstance(schema, dict) else schema:
            yield from schema_words(item)


def test_every_command_and_option_is_described():
    text = " ".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    commands = [*trainnet.commands.values(), *trainnet.commands["rnn"].commands.values()]
    options = {o for command in commands for p in command.params for o in p.opts if o[0] == "-"}
    assert [word for word in (*options, *trainnet.commands) if word not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_validate_and_links_lead_somewhere(page, cli):
    text = page.read_text(encoding="utf-8")
    for example in re.findall(r"```yaml\n(.*?)```", text, re.S):
        Path("net.yaml").write_text(example, encoding="utf-8")
        assert cli("validate", "net.yaml", "--json").json["warnings"] == []
    links = re.findall(r"\]\((?!https:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
