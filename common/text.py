"""Turns bytes into text, for every reader of users' files."""

import io
from typing import IO

import chardet

WINDOWS_1252 = "cp1252"
# `utf-8-sig` is left out because pandas reads `utf-8` faster, and skips the mark itself.
_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_BLOCK_BYTES = 1 << 17


def find_encoding(file: IO[bytes], default: str = "utf-8") -> str:
    """Return the Unicode encoding of a file, or `default` if the file is not Unicode text."""
    # Without Windows-1252 as a candidate, a final `é` would pass for UTF-8 that was cut off.
    found = chardet.detect(
        _excerpt(file),
        include_encodings=[*_UNICODE, WINDOWS_1252],
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    return found if found in _UNICODE else default


def decode(content: bytes, encoding: str | None = None, errors: str = "strict") -> tuple[str, str]:
    """Return the text without a byte order mark, and the encoding that was stated or found."""
    encoding = encoding or find_encoding(io.BytesIO(content))
    return content.decode(encoding, errors).removeprefix("\ufeff"), encoding


def _excerpt(file: IO[bytes]) -> bytes:
    """Return two blocks from where plain ASCII ends, so that a long file is never held whole."""
    while block := file.read(_BLOCK_BYTES):
        if not block.isascii() or b"\0" in block:
            return block + file.read(_BLOCK_BYTES)
    return b""
