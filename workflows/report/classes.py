"""The part of a report about classes: the confusion matrix, each class's scores, the ROC and
calibration curves, and the worst mistakes."""

import io
from collections import Counter
from dataclasses import dataclass

import numpy as np
import PIL.Image

from trainnet.backends.interface import Array
from trainnet.models.model_file import Model
from trainnet.workflows.report import charts
from trainnet.workflows.report.elements import Image, Table, chart
from trainnet.workflows.report.review import Mistake, Review
from trainnet.workflows.report.summaries import CLASS_TITLES, class_row

_MATRIX_CLASSES = 30
_LISTED_CLASSES = 200
_LISTED_INPUTS = 12
_PICTURE_SIDE = 128


@dataclass(frozen=True)
class MatrixRow:
    name: str  # of the true class
    counts: list[int]  # by predicted class
    total: int  # includes predictions of classes that the matrix leaves out


@dataclass(frozen=True)
class MistakeCard:
    image: Image
    sample: str
    truth: str
    prediction: str
    probability: str


@dataclass(frozen=True)
class ClassSections:
    count: int  # of all classes
    matrix: list[MatrixRow]
    scores: Table
    curves: list[Image]  # ROC and calibration
    mistake_table: Table | None  # for rows of a table, which make no pictures
    mistake_cards: list[MistakeCard]


def label_sections(review: Review) -> ClassSections:
    """Return the sections about yes-or-no labels, which are their scores and curves."""
    by_label = review.scores["by_class"]
    rows = [class_row(*item) for item in list(by_label.items())[:_LISTED_CLASSES]]
    scores = Table(CLASS_TITLES, rows, number_columns=len(CLASS_TITLES) - 1)
    curves = _curves(tuple(by_label), review, "a label")
    return ClassSections(len(rows), [], scores, curves, None, [])


def class_sections(model: Model, review: Review) -> ClassSections:
    names = model.config.classes
    confusion = review.confusion
    actual = Counter[int]()
    predicted = Counter[int]()
    for (truth, prediction), count in confusion.items():
        actual[truth] += count
        predicted[prediction] += count

    def errors(label: int) -> int:
        return actual[label] + predicted[label] - 2 * confusion[label, label]

    most_confused = sorted(range(len(names)), key=errors, reverse=True)
    in_matrix = sorted(most_confused[:_MATRIX_CLASSES])
    matrix = [
        MatrixRow(names[truth], [confusion[truth, label] for label in in_matrix], actual[truth])
        for truth in in_matrix
    ]
    listed = (names[label] for label in sorted(most_confused[:_LISTED_CLASSES]))
    score_rows = [class_row(name, review.scores["by_class"][name]) for name in listed]
    scores = Table(CLASS_TITLES, score_rows, number_columns=len(CLASS_TITLES) - 1)
    table = _mistake_table(model, review.mistakes)
    cards = [] if table else [_card(model, mistake) for mistake in review.mistakes]
    curves = _curves(names, review, names[1] if len(names) == 2 else None)
    return ClassSections(len(names), matrix, scores, curves, table, cards)


def _curves(names: tuple[str, ...], review: Review, of_class: str | None) -> list[Image]:
    assert review.curves
    roc = {names[label]: rates for label, rates in review.curves.roc().items()}
    calibration = review.curves.calibration()
    images = [chart("ROC curve", charts.roc, roc)] if roc else []
    if len(calibration.counts):
        images.append(chart("Calibration curve", charts.calibration, calibration, of_class))
    return images


def _mistake_table(model: Model, mistakes: list[Mistake]) -> Table | None:
    """Return the mistakes with their first inputs, or None unless samples are a table's rows."""
    names = model.config.classes
    shape = model.config.input
    if not model.columns or shape.is_sequence or len(shape.dims) != 1:
        return None
    inputs = [str(column) for column in model.columns.inputs[:_LISTED_INPUTS]]
    rows = [
        (
            mistake.sample,
            names[mistake.truth],
            names[mistake.prediction],
            f"{mistake.probability:.1%}",
            *(f"{value:.6g}" for value in mistake.inputs[0, :_LISTED_INPUTS]),
        )
        for mistake in mistakes
    ]
    titles = ("sample", "is", "model said", "probability", *inputs)
    return Table(titles, rows, number_columns=len(inputs) + 1)


def _card(model: Model, mistake: Mistake) -> MistakeCard:
    names = model.config.classes
    return MistakeCard(
        image=_picture(model, mistake),
        sample=mistake.sample,
        truth=names[mistake.truth],
        prediction=names[mistake.prediction],
        probability=f"{mistake.probability:.0%}",
    )


def _picture(model: Model, mistake: Mistake) -> Image:
    """Draw a sample: an image as it is, a video or volume by its middle frame, others as lines."""
    values = mistake.inputs[len(mistake.inputs) // 2]
    if values.ndim >= 3:
        frame = values if values.ndim == 3 else values[:, values.shape[1] // 2]
        return Image(_png(frame.reshape(-1, *frame.shape[-2:])), "image/png", mistake.sample)
    lines = values.T if values.ndim == 2 else mistake.inputs
    if values.ndim == 1 and len(model.scalers.inputs.center) == len(values):
        lines = model.scalers.inputs.apply(lines) if model.config.input.is_sequence else lines.T
    return Image(charts.sketch(lines), "image/svg+xml", mistake.sample)


def _png(frame: Array) -> bytes:
    """Encode a [channels, height, width] frame as a thumbnail."""
    pixels = np.moveaxis(frame, 0, -1) if len(frame) == 3 else frame[0]
    if pixels.dtype != np.uint8 or pixels.max() < 32:  # rescale, or it would look black
        pixels = np.nan_to_num(pixels.astype(np.float64))
        pixels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
    picture = PIL.Image.fromarray(pixels)
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    content = io.BytesIO()
    picture.save(content, "png")
    return content.getvalue()
