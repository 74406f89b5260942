"""Chooses the loss for a table's targets."""

from trainnet.common.errors import note
from trainnet.common.wording import comma_list, listing
from trainnet.data import labels
from trainnet.data.raw_data import RawData
from trainnet.data.tables.table import Table
from trainnet.workflows.init import roles
from trainnet.workflows.init.config_text import ConfigText

_FEW_CODES = 4  # more whole numbers, of which some are much rarer, may well be amounts


def are_classes(page: ConfigText, table: Table, names: tuple[str, ...]) -> bool:
    """Tell whether the target is one column of classes. A loss that the user gave decides later."""
    return len(names) == 1 and "loss" not in page.sections and roles.has_classes(table, names[0])


def choose_loss(
    page: ConfigText, table: Table, names: tuple[str, ...], raw_data: RawData, for_classes: bool
) -> str:
    """Set the loss, unless the user has. Return what the model tells, in words."""
    what = listing(names)
    if for_classes:
        page.facts.append(("classes", comma_list(labels.classes_of(raw_data), 10)))
        comment = "for amounts, write `mse`" if table.is_typed(names[0]) else ""
        page.sections["loss"] = "cross_entropy", comment
        counts = table.frame[names[0]].value_counts()
        if comment and len(counts) > _FEW_CODES and counts.max() > 3 * counts.min():
            message = f"the {len(counts):,} different numbers in {what} are taken for classes"
            advice = "if they are amounts, give `--set loss=mse`, or `poisson` for counts"
            page.notes.append(note(message, advice))
        return f"which of {len(raw_data.distinct_targets):,} classes {what} is"
    if "loss" not in page.sections and raw_data.distinct_targets.tolist() == [0, 1]:
        page.sections["loss"] = "binary_cross_entropy", "each label is yes or no"
        return f"the labels {what}"
    page.sections.setdefault("loss", ("mse", ""))
    return what
