"""Counts, sizes and lists as they read in a message."""

from collections.abc import Iterable


def escaped(text: str) -> str:
    """Return users' text with every character that a terminal would act on spelled out."""
    return "".join(
        char if char.isprintable() or char == "\xa0" else char.encode("unicode_escape").decode()
        for char in text
    )


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def byte_size(count: float) -> str:
    """Return a number of bytes in the largest unit that fits, such as "1.5 MiB"."""
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.3g} PiB"


def comma_list(words: Iterable[str], most: int | None) -> str:
    """Join the first `most` words with commas, and say how many more there are."""
    every = list(words)
    shown = every[:most]
    text = ", ".join(shown)
    if len(shown) < len(every):
        text += f" and {len(every) - len(shown):,} more"
    return text


def listing(names: Iterable[str], most: int | None = None) -> str:
    """Join the first `most` names, each in backticks, and say how many more there are."""
    return comma_list((f"`{name}`" for name in names), most)
