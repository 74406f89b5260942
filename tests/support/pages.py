"""The pages of the docs, and their examples as a reader would copy them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def read_page(page):
    return (DOCS / page).read_text(encoding="utf-8")


def examples(page, language):
    """Return the text of each of a page's code blocks in this language."""
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.S)


def run_examples(blocks):
    """Run blocks of Python as one script, and return the names that it defines."""
    names = {"__name__": "example"}
    exec("\n".join(blocks), names)
    return names


def check_page(page, expected, request):
    """Assert that a page has this text. With `--update-snapshots`, write the text first."""
    if request.config.getoption("--update-snapshots"):
        (DOCS / page).write_text(expected, encoding="utf-8")
    assert read_page(page) == expected
