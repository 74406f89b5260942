"""Decides whether dates such as `03/04/05` have the day, the month or the year first."""

import re

import numpy as np

from trainnet.common.errors import note, warning
from trainnet.data.columns import Columns
from trainnet.data.tables.stamps import Order
from trainnet.data.tables.steps import Steps
from trainnet.data.tables.table import Table
from trainnet.data.times import Times

FORMAT_ADVICE = "set `data.time_format`, such as"

Candidates = dict[Order, Times]  # a column's times, as each order reads them


def choose_order(table: Table, name: str, read: Candidates, trained: Columns | None) -> Order:
    """Return the order in which a column's dates are written, or refuse them if it is in doubt."""
    order = _likeliest(table, name, read, trained)
    if order in ("dmy", "mdy"):
        _require_one_order(table, name, read[order], read["mdy" if order == "dmy" else "dmy"])
    return order


def _likeliest(table: Table, name: str, read: Candidates, trained: Columns | None) -> Order:
    """Choose among the orders that leave the fewest rows unread."""
    ticks = {order: times.known for order, times in read.items()}
    orders = [order for order in ticks if len(ticks[order]) == max(map(len, ticks.values()))]
    if trained:
        kept = [order for order in orders if order in trained.time_forms]
        in_rhythm = [order for order in orders if Times(ticks[order]).rhythm == trained.rhythm]
        if kept or len(in_rhythm) == 1:
            return (kept or in_rhythm)[0]
    if orders[0] == "span" or not len(ticks[orders[0]]):
        return orders[0]
    # Days taken for years would scatter the rows over decades.
    narrowest = min(orders, key=lambda order: np.ptp(ticks[order]))
    if narrowest == "ymd":
        return narrowest
    if not {"dmy", "mdy"} <= set(orders) or np.array_equal(ticks["dmy"], ticks["mdy"]):
        return orders[0]
    return _day_or_month_first(table, name, read)


def _require_one_order(table: Table, name: str, chosen: Times, other: Times) -> None:
    """Refuse dates that are in order only if some have the day first and others the month, as a
    spreadsheet of another country leaves them."""
    known = ~chosen.is_lost
    mixed = np.where(other.is_lost, chosen.instants, other.instants)
    plain_turns = Steps(chosen).turns
    mixed_turns = Steps(Times(mixed)).turns
    if len(table) > 20 and other.is_lost[known].any() and plain_turns > 4 * mixed_turns + 1:
        swapped = int(np.argmax(mixed != chosen.instants))
        plain = int(np.argmax(other.is_lost & known))
        problem = (
            f"holds `{table.written(swapped, name)}`, whose day and month seem to be the other way "
            f"round than in `{table.written(plain, name)}`"
        )
        advice = f"export the dates again; to read them all one way, {FORMAT_ADVICE} `%d/%m/%Y`"
        raise table.fault(swapped, name, problem, advice)


def _day_or_month_first(table: Table, name: str, read: Candidates) -> Order:
    """Settle dates that can be read both ways, or refuse them if the rows' order depends on it."""
    orders: list[Order] = ["dmy", "mdy"]
    ticks = {order: read[order].known for order in orders}
    row = int(np.argmax(read["dmy"].instants != read["mdy"].instants))
    example = table.written(row, name)
    mark = next((character for character in example if not character.isdigit()), "/")
    if mark == ".":  # no country writes the month first with dots
        return "dmy"
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    clock = {0: "", 1: " %H:%M"}.get(example.count(":"), " %H:%M:%S")
    formats = [f"`%{a}{mark}%{b}{mark}{year}{clock}`" for a, b in ("dm", "md")]
    ranks = [np.argsort(ticks[order], kind="stable") for order in orders]
    if not np.array_equal(ranks[0], ranks[1]):
        problem = f"holds `{example}`, and the rows' order depends on whether the day comes first"
        raise table.fault(row, name, problem, f"{FORMAT_ADVICE} {' or '.join(formats)}")
    # The right reading has the fewer breaks in its rhythm.
    breaks = {order: Times(np.unique(ticks[order])).skips() for order in orders}
    order = min(orders, key=lambda order: (breaks[order], np.ptp(ticks[order])))
    message = f"read `{example}` in `{name}` with the {'day' if order == 'dmy' else 'month'} first"
    advice = f"if that is wrong, {FORMAT_ADVICE} {formats[1] if order == 'dmy' else formats[0]}"
    is_sure = breaks["dmy"] != breaks["mdy"]
    table.notes.append(note(message) if is_sure else warning("data.time", message, advice))
    return order
