"""The configs that come with trainnet."""

from pathlib import Path

from trainnet import configs


def shipped_config(name: str) -> Path:
    return Path(configs.__file__).with_name(f"{name}.yaml")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in Path(configs.__file__).parent.glob("*.yaml"))
