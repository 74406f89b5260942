"""The configs that come with trainnet."""

from pathlib import Path

from trainnet import configs


def shipped_config(name: str) -> Path:
    return Path(configs.__file__).with_name(f"{name}.yaml")
