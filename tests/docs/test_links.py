"""Each link, heading and source path that the docs name exists."""

import re

import pytest

from tests.support.pages import DOCS, PAGES, ROOT, read_page

FOLDERS = (
    r"\.ci|api|backends|benchmarks|cli|common|configs|data|docs|models|netcfg|network|tests"
    r"|training|workflows"
)


def anchors(page):
    """Return the anchor that GitHub gives each of a page's headings."""
    prose = re.sub(r"```.*?```", "", read_page(page), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def broken_links(page, text):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def missing_paths(text):
    """List the paths, and the modules after `python -m`, that are not in the repository."""
    paths = re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w./-]*", text)
    missing = [path for path in paths if not (ROOT / path.rstrip(".")).exists()]
    for module in re.findall(r"python -m ((?:benchmarks|tests)[\w.]*\w)", text):
        if not (ROOT / module.replace(".", "/")).with_suffix(".py").exists():
            missing.append(module)
    return missing


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = read_page(page)
    assert broken_links(page, text) == []
    assert missing_paths(text) == []


def test_the_readme_links_to_every_page():
    readme = read_page(ROOT / "README.md")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_what_leads_nowhere_is_noticed():
    links = "[a](gone.md), [b](data.md#gone), [c](#gone), [d](data.md#what-init-chooses)"
    assert broken_links(DOCS / "data.md", links) == ["gone.md", "data.md#gone", "#gone"]
    paths = "`network/gone.py`, `network/plan.py`, `python -m benchmarks.gone`"
    assert missing_paths(paths) == ["network/gone.py", "benchmarks.gone"]
