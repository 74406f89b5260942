"""The examples in the docs, as a reader would copy them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def run_examples(blocks):
    """The names that they leave."""
    names = {"__name__": "example"}
    exec("\n".join(blocks), names)
    return names
