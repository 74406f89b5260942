"""The part of a report about classes: confusion, each one's scores, and the worst mistakes."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from trainnet.backends.interface import Array
from trainnet.models.model_file import Model
from trainnet.workflows.report import charts, markup
from trainnet.workflows.report.markup import Html, tag
from trainnet.workflows.report.review import Mistake, Review

_MATRIX_CLASSES = 30
_LISTED_CLASSES = 200
_LISTED_INPUTS = 12
_PICTURE_SIDE = 128


def sections(model: Model, review: Review) -> Iterator[Html]:
    names, confusion = model.config.classes, review.confusion
    true, guessed = Counter[int](), Counter[int]()
    for (truth, guess), count in confusion.items():
        true[truth] += count
        guessed[guess] += count
    by_trouble = sorted(range(len(names)), key=lambda c: 2 * confusion[c, c] - true[c] - guessed[c])

    def chosen(most: int) -> list[int]:
        return sorted(by_trouble[:most])

    def cut(most: int) -> str:
        return f" These are the {most} most confused of {len(names):,} classes." * (
            len(names) > most
        )

    yield tag("h2", "Confusion matrix")
    about = "Each row is a true class, and each column what the model said."
    yield tag("p", about + cut(_MATRIX_CLASSES), class_="aside")
    yield _matrix(names, chosen(_MATRIX_CLASSES), confusion, true)
    yield tag("h2", "Scores by class")
    about = "Precision: how often the model is right when it says this. Recall: how many it finds."
    yield tag("p", about + cut(_LISTED_CLASSES), class_="aside")
    rows = (
        (
            names[c],
            f"{true[c]:,}",
            _share(confusion[c, c], guessed[c]),
            _share(confusion[c, c], true[c]),
            _share(2 * confusion[c, c], true[c] + guessed[c]),
        )
        for c in chosen(_LISTED_CLASSES)
    )
    yield markup.table(("class", "count", "precision", "recall", "F1"), rows, numbers=4)
    yield tag("h2", "Worst mistakes")
    about = "Those where a wrong class led the true one by most."
    yield tag("p", about if review.mistakes else "There are no mistakes.", class_="aside")
    if review.mistakes:
        yield _mistakes(model, review.mistakes)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def _matrix(
    names: Sequence[str], shown: list[int], confusion: Counter[tuple[int, int]], true: Counter[int]
) -> Html:
    def cell(truth: int, guess: int) -> Html:
        if not (count := confusion[truth, guess]):
            return tag("td")
        color, depth = "0 114 178" if truth == guess else "213 94 0", (count / true[truth]) ** 0.5
        return tag("td", f"{count:,}", style=f"background: rgb({color} / {0.05 + 0.5 * depth:.2f})")

    turn = "upright" * (max(len(names[c]) for c in shown) > 4)
    titles = (tag("th", tag("span", names[c], class_=turn)) for c in shown)
    rows = (tag("tr", tag("th", names[t]), *(cell(t, guess) for guess in shown)) for t in shown)
    matrix = tag("table", tag("tr", tag("th"), *titles), *rows, class_="matrix")
    return tag("div", matrix, class_="scroll")


def _mistakes(model: Model, mistakes: list[Mistake]) -> Html:
    names, shape, columns = model.config.classes, model.config.input, model.columns
    if columns and not shape.is_sequence and len(shape.dims) == 1:  # a table's row is no picture
        inputs = list(map(str, columns.inputs[:_LISTED_INPUTS]))
        rows = (
            (
                *(m.sample, names[m.truth], names[m.guess], f"{m.probability:.1%}"),
                *(f"{value:.6g}" for value in m.inputs[0, :_LISTED_INPUTS]),
            )
            for m in mistakes
        )
        titles = ("sample", "is", "model said", "probability", *inputs)
        return markup.table(titles, rows, numbers=len(inputs) + 1)
    cards = (
        tag(
            "figure",
            _picture(model, m),
            tag(
                "figcaption",
                *("is ", tag("b", names[m.truth]), tag("br")),
                *("said ", tag("b", names[m.guess]), f", {m.probability:.0%}", tag("br")),
                tag("small", m.sample),
            ),
        )
        for m in mistakes
    )
    return tag("div", *cards, class_="cards")


def _picture(model: Model, mistake: Mistake) -> Html:
    """Of a video or a volume, the middle frame. What is no picture becomes lines."""
    values = mistake.inputs[len(mistake.inputs) // 2]
    if values.ndim >= 3:
        frame = values if values.ndim == 3 else values[:, values.shape[1] // 2]
        return markup.image(_png(frame.reshape(-1, *frame.shape[-2:])), "png", mistake.sample)
    lines = values.T if values.ndim == 2 else mistake.inputs
    if values.ndim == 1 and len(model.scalers.inputs.center) == len(values):
        lines = model.scalers.inputs.apply(lines) if model.config.input.is_sequence else lines.T
    return markup.image(charts.sketch(lines), "svg+xml", mistake.sample)


def _png(frame: Array) -> bytes:
    """`frame` is [channels, height, width]."""
    pixels = np.moveaxis(frame, 0, -1) if len(frame) == 3 else frame[0]
    if pixels.dtype != np.uint8 or pixels.max() < 32:
        pixels = np.nan_to_num(pixels.astype(np.float64))
        pixels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
    picture, content = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    picture.save(content, "png")
    return content.getvalue()
