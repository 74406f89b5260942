"""Makes rare classes count, in the loss and in the choice of the best epoch."""

import numpy as np

from trainnet.common.wording import listing
from trainnet.data import labels
from trainnet.data.raw_data import Array
from trainnet.training.job import Job
from trainnet.workflows.init.config_text import ConfigText

_RARE = 5  # times fewer samples than the commonest class has


def weigh_rare_classes(page: ConfigText, job: Job) -> None:
    """Add class weights and their monitor to the page, whose checked config is `job`."""
    names, counts, commonest = _training_counts(job)
    is_rare = (counts > 0) & (counts * _RARE <= commonest)
    if not is_rare.any():
        return
    page.sections.setdefault("loss", (job.config.loss.type, ""))
    page.extend("loss", {"class_weights": "balanced"}, "rare classes count more")
    reason = "each class counts the same in the loss"
    if job.require_data().sizes["validation"]:
        page.extend("train", {"monitor": "balanced_accuracy"})
        reason += ", and `balanced_accuracy` picks the best epoch"
    rare = listing((names[at] for at in np.flatnonzero(is_rare)), 5)
    page.facts.append(("rare", f"{rare}: {reason}"))


def _training_counts(job: Job) -> tuple[tuple[str, ...], Array, Array]:
    """Return the classes or labels, the samples of each, and the count to set each against."""
    dataset = job.require_data()
    main = dataset.main
    classes = dataset.facts.classes
    rows = dataset.split.train + (main.windows.first_target if main.windows else 0)
    if classes:
        is_real = main.real_steps(rows) if main.has_step_targets else None
        numbers = labels.encode(main, classes)[rows]
        numbers = numbers if is_real is None else numbers[is_real]
        counts = np.bincount(numbers.ravel(), minlength=len(classes))
        return classes, counts, counts.max()
    if job.config.loss.type == "binary_cross_entropy" and main.columns:
        is_yes = main.targets[rows].reshape(-1, len(main.columns.targets)) > 0.5
        return main.columns.targets, is_yes.sum(0), (~is_yes).sum(0)
    return (), np.zeros(0), np.zeros(0)
