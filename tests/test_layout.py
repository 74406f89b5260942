"""The tree agrees with pyproject.toml, and the tests import nothing from `benchmarks/`."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]
SOURCE_FOLDERS = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"benchmarks", "tests"}


def package_name(folder):
    """Return the name under which a folder is installed. `api/` is `trainnet` itself."""
    parts = folder.relative_to(ROOT).parts
    return ".".join(["trainnet", *parts]).replace("trainnet.api", "trainnet", 1)


def imported_packages(source):
    """Return the top-level packages that Python source imports, inside functions too."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def test_every_package_is_listed():
    folders = {path.parent for name in SOURCE_FOLDERS for path in (ROOT / name).rglob("*.py")}
    listed = set(TOOLS["setuptools"]["packages"])
    assert set(map(package_name, folders)) - listed == set()


def test_every_source_folder_is_installed_under_its_own_name():
    expected = {package_name(ROOT / name): name for name in SOURCE_FOLDERS}
    assert TOOLS["setuptools"]["package-dir"] == expected


def test_the_layers_contract_names_every_folder():
    """import-linter's `exhaustive` would also ask for each of the API's modules by name."""
    (contract,) = [item for item in TOOLS["importlinter"]["contracts"] if item["type"] == "layers"]
    named = {name for layer in contract["layers"] for name in layer.split(" | ")}
    assert named == SOURCE_FOLDERS - {"api"}


def test_no_test_imports_a_benchmark():
    importers = [
        path
        for path in (ROOT / "tests").rglob("*.py")
        if "benchmarks" in imported_packages(path.read_bytes())
    ]
    assert importers == []


@pytest.mark.parametrize(
    "source",
    ["import os, benchmarks.steps", "from benchmarks import steps", "def f(): import benchmarks"],
)
def test_each_form_of_import_is_found(source):
    assert "benchmarks" in imported_packages(source)
