"""The folder where trainnet keeps downloads and compiled kernels, and the keys of its entries."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path


def home() -> Path:
    """Return `TRAINNET_HOME` if it is set, and otherwise the user's cache folder."""
    return Path(os.environ.get("TRAINNET_HOME") or user_cache_path("trainnet", appauthor=False))


def digest(*parts: str) -> str:
    """Return a hash of the parts that can serve as a file name."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]
