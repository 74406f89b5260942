"""HTML in which text stays text: only what is made here goes in unescaped."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from trainnet.common.wording import inert

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 72rem;
  margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: .2rem } h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
h3 { margin-bottom: .3rem } small, .aside { color: #666 } .verdict { font-size: 1.15rem }
.scroll { overflow-x: auto }
pre { background: #f6f6f6; padding: .8rem; font-size: 13px; white-space: pre-wrap }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .6rem; text-align: left; border-bottom: 1px solid #eee }
.number { text-align: right }
.matrix td, .matrix th { padding: .25rem .45rem; text-align: center; font-size: 13px }
.matrix tr > :first-child { text-align: right } .matrix td { min-width: 1.6em }
.upright { writing-mode: vertical-rl; rotate: 180deg; white-space: nowrap }
.charts, .cards { display: grid; gap: 1rem } img { width: 100%; display: block }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)) }
.charts.wide { grid-template-columns: repeat(auto-fill, minmax(min(100%, 28rem), 1fr)) }
.cards { grid-template-columns: repeat(auto-fill, minmax(6rem, 1fr)); font-size: 13px }
figure { margin: 0 } figure img { image-rendering: pixelated; border: 1px solid #ddd }
@media (max-width: 30rem) { th, td { padding: .2rem .35rem; font-size: 13px }
  .matrix td, .matrix th { padding: .25rem .15rem; font-size: 11px } }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Markup, as opposed to text."""


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def _escaped(text: str) -> str:
    return "\n".join(escape(inert(line)) for line in text.split("\n"))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """`class_` stands for `class`."""
    listed = "".join(f' {k.rstrip("_")}="{_escaped(v)}"' for k, v in attributes.items() if v)
    closing = "" if name in ("img", "br") else f"{joined(children)}</{name}>"
    return Html(f"<{name}{listed}>{closing}")


def image(content: bytes, kind: str, description: str) -> Html:
    return tag(
        "img", src=f"data:image/{kind};base64,{b64encode(content).decode()}", alt=description
    )


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], numbers: int) -> Html:
    """The last `numbers` columns are set flush right."""
    kinds = [""] * (len(titles) - numbers) + ["number"] * numbers

    def line(name: str, cells: Sequence[str]) -> Html:
        pairs = zip(cells, kinds, strict=True)
        return tag("tr", *(tag(name, cell, class_=kind) for cell, kind in pairs))

    lines = line("th", titles), *(line("td", row) for row in rows)
    return tag("div", tag("table", *lines), class_="scroll")


def page(title: str, body: Iterable[Html]) -> str:
    lines = "\n".join(body)
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"{tag('title', title)}\n<style>{_STYLE}</style>\n{lines}\n</html>\n"
    )
