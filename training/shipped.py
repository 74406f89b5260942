"""The configs that come with trainnet."""

from importlib.util import find_spec
from pathlib import Path


def shipped_config(name: str) -> Path:
    package = find_spec("trainnet.configs")
    assert package and package.origin
    return Path(package.origin).with_name(f"{name}.yaml")
