"""Counts, sizes and lists as they read in a message."""

from collections.abc import Iterable


def inert(text: str) -> str:
    """Users' text, with whatever a terminal would act on spelled out."""
    return "".join(
        char if char.isprintable() or char == "\xa0" else char.encode("unicode_escape").decode()
        for char in text
    )


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def byte_size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.3g} PiB"


def some(words: Iterable[str], most: int | None) -> str:
    """With commas between them, and a count of those past `most`."""
    every = list(words)
    rest = len(every) - len(shown := every[:most])
    return ", ".join(shown) + f" and {rest:,} more" * bool(rest)


def listing(names: Iterable[str], most: int | None = None) -> str:
    return some((f"`{name}`" for name in names), most)
