"""Finds what stands for a gap in a table, and lists it in `data.missing_values`."""

import re
from collections.abc import Sequence
from typing import Any

from trainnet.common.errors import warning
from trainnet.common.wording import counted, listing
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import word_for
from trainnet.netcfg.sections.data import ColumnsSpec
from trainnet.workflows.init import roles
from trainnet.workflows.init.config_text import ConfigText

_FEW_WORDS = 5


def list_words(page: ConfigText, table: Table, spec: ColumnsSpec, given: dict[str, Any]) -> None:
    """List as gaps the few words that stand among numbers, such as `offline`. Text with digits is
    a value that was not understood, and is refused."""
    words = []
    for name in dict.fromkeys([*(spec.target or ()), *(spec.features or ())]):
        if "missing" in given or table.kind(name) != "number" or not table.unread(name).any():
            continue
        unread = table.unread(name)
        texts = [str(text).strip() for text in table.frame[name][unread].unique()]
        advice = "mend it, or list it in `data.missing_values`; `data.missing` makes gaps of all"
        fault = table.unread_fault(unread, name, "a number", advice)
        if len(texts) > _FEW_WORDS or re.search(r"\d", "".join(texts)) or "missing_values" in given:
            raise fault
        advice = f"{listing(texts)} will count as a gap, and is listed in `missing_values`"
        page.notes.append(warning("data.missing_values", str(fault), advice))
        words += texts
    _list(page, table, list(dict.fromkeys(words)))


def list_sentinels(page: ConfigText, table: Table, names: list[str], given: dict[str, Any]) -> None:
    """Warn of values like -9999, and count as gaps those that no column has as a real value."""
    sure = []
    for value, counts in roles.sentinels(table, names).items():
        others = (name for name in names if name not in counts and table.kind(name) == "number")
        is_sure = "missing_values" not in given and not any(
            (table.numbers(name) == value).any() for name in others
        )
        shown = word_for(value)
        where = listing(counts, 4)
        cells = counted(sum(counts.values()), "cell")
        message = f"{shown} looks like a stand-in for a gap, in {cells} of {where}"
        if is_sure:
            advice = "it is listed in `missing_values`; remove it there if it is a real value"
            sure.append(int(value) if value.is_integer() and abs(value) < 1e15 else value)
        else:
            advice = f"if it is one, add `missing_values: [{shown}]` to `data`"
        page.notes.append(warning("data.missing_values", message, advice))
    _list(page, table, sure)


def _list(page: ConfigText, table: Table, markers: Sequence[object]) -> None:
    if markers:
        listed = page.data.get("missing_values", ([], ""))[0]
        assert isinstance(listed, list)
        page.data["missing_values"] = [*listed, *markers], "they seem to stand for gaps"
        table.missing_values = [*table.missing_values, *map(str, markers)]
