"""Checks of the files that options name for results, made before any work is done."""

from collections.abc import Sequence
from pathlib import Path

from trainnet.common.errors import InputError


def require_writable(
    option: str, path: Path, suffixes: Sequence[str], inputs: Sequence[Path]
) -> None:
    """Refuse a result's path that is an input, has the wrong suffix or lies in no folder."""
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"`{option} {path}` would overwrite an input", help="choose another name")
    if path.suffix.lower() not in suffixes or path.is_dir():
        kinds = " or ".join(f"`{suffix}`" for suffix in suffixes)
        advice = f"for example `{option} result{suffixes[0]}`"
        raise InputError(f"`{option}` takes a file that ends in {kinds}, not {path}", help=advice)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for `{option}`", help="make it first")
