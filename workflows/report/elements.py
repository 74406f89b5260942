"""The tables and images that the report's templates lay out."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from trainnet.workflows.report import charts


@dataclass(frozen=True)
class Table:
    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    number_columns: int  # this many of the last columns are set flush right


@dataclass(frozen=True)
class Image:
    content: bytes
    media_type: str
    description: str

    @property
    def url(self) -> str:
        """The URL holds the image itself, so that the report needs no other file."""
        return f"data:{self.media_type};base64,{b64encode(self.content).decode()}"


def chart(description: str, draw: Callable[..., None], *arguments: Any) -> Image:
    """Return the chart that `draw(axes, *arguments)` draws."""
    return Image(charts.svg(draw, *arguments), "image/svg+xml", description)
