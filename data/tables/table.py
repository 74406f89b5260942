"""A table's columns, as numbers or as words, and where each cell was written."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, cast
from unicodedata import normalize

import numpy as np
import pandas as pd

from trainnet.common.errors import DataError, Diagnostic, Span, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data.raw_data import LARGEST, Array
from trainnet.data.tables import cells, stamps
from trainnet.netcfg import hints
from trainnet.netcfg.fields import folded, word_for

T = TypeVar("T")
Kind = Literal["number", "date", "clock", "word"]

_SAMPLE = 300  # cells that tell a column's kind
_FEW_WORDS = 10
_MANY_NUMBERS = 20
_WHOLE = re.compile(r"-?[0-9]+(\.0)?")


@dataclass(frozen=True)
class Words:
    """Row r holds `names[codes[r]]`; the code -1 is a missing cell."""

    codes: Array
    names: tuple[str, ...]


def _cached(method: Callable[["Table", str], T]) -> Callable[["Table", str], T]:
    """Cache a method's results in its table. `functools.cache` would keep every table alive."""

    def recall(table: "Table", name: str) -> T:
        key = method, name, *table.missing_values
        if key not in table.cache:
            table.cache[key] = method(table, name)
        return cast(T, table.cache[key])

    return recall


@dataclass
class Table:
    origin: str
    frame: pd.DataFrame  # its index numbers the file's records, for `locate`
    has_header: bool = True
    locate: Callable[[int, str], Span | str] = lambda record, name: f"row {record + 1}"
    decimal: cells.Decimal | None = None  # as the config gives it
    known_decimal: cells.Decimal | None = None  # as the first rows show it, or training's file did
    usual_decimal: cells.Decimal | None = "."  # for such a file, if nothing in it tells
    separator: str | None = None
    was_wide: bool = False
    missing_values: Sequence[str] = ()
    known_units: Mapping[str, str] | None = None  # of training's columns, by their folded names
    overlong: Array | None = None  # rows with more cells than the header
    notes: list[Diagnostic] = field(default_factory=list)
    cache: dict[object, object] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def names(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        loose = {folded(name): name for name in reversed(self.names)}
        return loose | {name: name for name in self.names}

    def match(self, wanted: str) -> str | None:
        """Return the column of that name in any letter case and spacing, or None."""
        return self._spellings.get(wanted) or self._spellings.get(folded(wanted))

    def find(self, wanted: str, key: str | None) -> str:
        if name := self.match(wanted):
            return name
        advice = f"its columns are {listing(self.names, 12)}"
        if guess := hints.closest(wanted, self.names[:1000]):
            advice = f"did you mean `{guess}`?"
        elif not self.has_header:
            advice = f"it has no header, so {advice}; if its first row is one, set `header: true`"
        elif len(self.names) == 1:
            advice += "; if that is several, set `data.separator`"
        elif not wanted.isascii():
            advice += "; if their letters look wrong, set `data.encoding`"
        message = f"{self.origin} has no column `{wanted}`"
        raise DataError(message, help=advice, key=key, file=self.origin)

    def find_all(self, wanted: Sequence[str], key: str | None = None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.find(name, key) for name in wanted))

    def fault(self, row: int, name: str, problem: str, advice: str) -> DataError:
        """Make an error that points at a cell. `problem` follows the column's name in a
        sentence."""
        place = self.locate(int(self.frame.index[row]), name)
        if isinstance(place, Span):
            message = f"on line {place.line}, the column `{name}` {problem}"
            return DataError(message, help=advice, span=place)
        message = f"in {self.origin}, {place}, the column `{name}` {problem}"
        return DataError(message, help=advice, file=self.origin)

    def written(self, row: int, name: str) -> str:
        value = self.frame[name].iloc[row]
        if not pd.isna(value):
            return word_for(value).strip()[:60]
        place = self.locate(int(self.frame.index[row]), name)  # the reader kept only the gap
        return place.text.strip(' "')[:60] if isinstance(place, Span) else ""

    def is_typed(self, name: str) -> bool:
        """Tell whether the reader has already made numbers of a column."""
        return self.frame[name].dtype.kind in "iuf"

    @_cached
    def distinct(self, name: str) -> tuple[Array, list[Any]]:
        """Return each row's code, and the cells that the codes stand for, as stripped text or
        numbers."""
        codes, values = pd.factorize(self.frame[name])
        return codes, [_plain(value) for value in values.tolist()]

    def converted(self, name: str, convert: Callable[[str], float | None]) -> Array:
        """Convert a column's cells to float64, each different one once. None becomes NaN."""
        codes, distinct = self.distinct(name)
        values = np.array([*(convert(str(cell)) for cell in distinct), None], np.float64)
        return np.asarray(values[codes])

    def groups(self, names: Sequence[str]) -> Array:
        """Number the rows from 0, so that those that agree in these columns share a number."""
        groups = np.zeros(len(self), np.int64)
        for name in names:
            groups = pd.factorize(groups * (len(self) + 1) + self.distinct(name)[0])[0]
        return groups

    @_cached
    def kind(self, name: str) -> Kind:
        column = self.frame[name]
        if self.is_typed(name) or column.dtype.kind == "M":
            return "number" if self.is_typed(name) else "date"
        texts = self._sample(name)
        unit = self.unit(name)
        numbers = [text for text in texts if cells.is_number(text.removesuffix(unit))]
        if len(set(texts)) <= _FEW_WORDS < len(texts):  # such as the sizes `5K` and `10K`
            numbers = [text for text in numbers if not cells.shorthand(text)]
        words = set(texts) - set(numbers)
        is_mostly = len(set(numbers)) > _MANY_NUMBERS and len(words) <= _FEW_WORDS
        if len(numbers) >= 0.75 * len(texts) or is_mostly:
            return "number"
        if self._are_most(name, stamps.is_sure_date):
            return "date"
        if self._are_most(name, stamps.is_clock):
            return "clock"
        # A few such cells are no weeks, but the likes of the cohorts `2015-19` and `2020-24`.
        if self._are_most(name, stamps.is_date) and len(self.distinct(name)[1]) > _FEW_WORDS:
            return "date"
        is_elapsed = self._are_most(name, lambda text: stamps.elapsed(text) is not None)
        return "clock" if is_elapsed else "word"

    def has_sure_times(self, name: str) -> bool:
        """Tell whether a column's text can only be times, and no codes such as `41/2019`."""
        if self.frame[name].dtype.kind == "M":
            return True
        return self._are_most(name, stamps.is_sure_date) or self._are_most(name, stamps.is_clock)

    def _are_most(self, name: str, test: Callable[[str], bool]) -> bool:
        texts = self._sample(name)
        return sum(map(test, texts)) > len(texts) / 2

    def unit(self, name: str) -> str:
        """Return the unit that follows the amounts of a column, or "". A model keeps training's."""
        if self.known_units is not None:
            return self.known_units.get(folded(name), "")
        examples = self.units_in(name)
        return next(iter(examples)) if len(examples) == 1 else ""

    @_cached
    def units_in(self, name: str) -> dict[str, str]:
        """Map each unit in a column of amounts to a cell that has it. A few sizes, such as `5 kg`
        and `10 kg`, are words."""
        texts = set() if self.frame[name].dtype.kind in "iufM" else set(self._sample(name))
        units = {text: unit for text in sorted(texts) if (unit := cells.unit(text))}
        if len(units) <= 0.75 * len(texts) or len(self.distinct(name)[1]) <= _FEW_WORDS:
            return {}
        if any(stamps.is_clock(text) or stamps.is_date(text) for text in units):
            return {}
        units |= {text: size for text in sorted(texts - set(units)) if (size := cells.size(text))}
        return {unit: text for text, unit in units.items()}

    @_cached
    def _amounts(self, name: str) -> tuple[Array, list[Any]]:
        """Return what `distinct` does, but without the column's unit."""
        codes, distinct = self.distinct(name)
        if unit := self.unit(name):
            distinct = [cells.without_unit(c, unit) if isinstance(c, str) else c for c in distinct]
        return codes, distinct

    @_cached
    def _sample(self, name: str) -> list[str]:
        """Return some cells from all over a column, without its gaps."""
        column = self.frame[name]
        starts = range(0, len(column), max(len(column) // 10, _SAMPLE // 10))
        sample = pd.concat([column.iloc[at : at + _SAMPLE // 10] for at in starts]).dropna()
        texts = [str(_plain(cell)) for cell in (sample if len(sample) else column.dropna()[:99])]
        return [text for text in texts if not self._is_gap(text)]

    def _is_gap(self, text: str) -> bool:
        return cells.is_blank(text) or self.is_listed(text)

    def is_listed(self, text: str) -> bool:
        """Tell whether `missing_values` lists a text."""
        return any(text.lower() == value.lower() for value in self.missing_values)

    @_cached
    def numbers(self, name: str) -> Array:
        """Return a column as float64, with NaN for whatever is no finite number."""
        if self.is_typed(name):
            values = np.asarray(self.frame[name].astype(np.float64))
        else:
            codes, distinct = self._amounts(name)
            decimal = self._decimal_of(name)
            parsed = [cells.number(c, decimal) if isinstance(c, str) else c for c in distinct]
            values = np.array([*parsed, None], np.float64)[codes]
            self._note_spellings(name, parsed)
        listed = [
            cells.number(text, cells.decimal_shown([text]) or ".")
            for text in self.missing_values
            if cells.is_number(text)
        ]
        if listed or not -LARGEST <= values.min() <= values.max() <= LARGEST:
            precision = np.float32 if self.frame[name].dtype == np.float32 else np.float64
            is_gap = (np.abs(values) > LARGEST) | np.isin(values, np.array(listed, precision))
            return np.where(is_gap, np.nan, values)
        return values

    def _note_spellings(self, name: str, parsed: list[float | None]) -> None:
        """Say how each kind of shorthand was read, and warn of amounts on unlike scales."""
        codes, distinct = self._amounts(name)
        marked = defaultdict(list)
        for code, cell in enumerate(distinct):
            if isinstance(cell, str) and parsed[code] is not None:
                marked[cells.shorthand(cell)].append(code)
        for mark, some in marked.items():
            if mark:
                message = f"read `{distinct[some[0]]}` in `{name}` as {parsed[some[0]]:,.10g}"
                count = counted(int(np.isin(codes, some).sum()), "cell")
                self.notes.append(note(f"{message}; it has {count} with `{mark}`"))
        unit = self.unit(name)
        example = self.units_in(name).get(unit, "") if len(unit) == 1 else ""
        if example and example[-2].isdigit():  # a code looks the same
            self.notes.append(note(f"read `{example}` in `{name}` as an amount in `{unit}`"))
        texts = self._texts(name)
        if len(unlike := cells.of_unlike_signs(texts[:: len(texts) // _SAMPLE + 1])) > 1:
            message = f"`{name}` mixes {listing(unlike, 3)}, which are read without their signs"
            self.notes.append(warning("data", message, "write them all in one unit"))

    def _texts(self, name: str) -> list[str]:
        """Return a column's different cells, but for those that were parsed as fractions."""
        found = [] if self.is_typed(name) else self._amounts(name)[1]
        return [word_for(cell) for cell in found if isinstance(cell, str) or cell % 1 == 0]

    @cached_property
    def likely_decimal(self) -> cells.Decimal | None:
        """Return the file's decimal mark, which decides `1,234` where its own column does not."""
        if self.decimal:
            return self.decimal
        for name in (name for name in self.names if not self.is_typed(name)):
            texts = self._texts(name)[: 10 * _SAMPLE] if self.kind(name) == "number" else []
            if example := cells.thousands_example(texts):
                mark: cells.Decimal = "." if "," in example else ","
                decimal = self.known_decimal or mark
                message = f"read `{example}` in `{name}` as {cells.number(example, decimal):.10g}"
                advice = "if that is wrong, set `data.decimal`"
                if decimal != mark:
                    self.notes.append(warning("data.decimal", message, advice))
                elif not self.known_decimal:
                    self.notes.append(note(message, advice))
                return decimal
        return self.known_decimal or self.usual_decimal

    @_cached
    def _decimal_of(self, name: str) -> cells.Decimal:
        marked = [text for text in self._texts(name) if "," in text or "." in text][:_SAMPLE]
        decimal = self.decimal or cells.decimal_shown(marked) or self.likely_decimal
        unsure = [text for text in marked if cells.is_number(text)]
        if decimal or not unsure:
            return decimal or "."
        codes, distinct = self._amounts(name)
        row = int(np.argmax(codes == distinct.index(unsure[0])))
        readings = " or ".join(f"{cells.number(unsure[0], mark):g}" for mark in (".", ","))
        advice = 'say which mark is the decimal one: set `data.decimal` to "." or ","'
        raise self.fault(row, name, f"holds `{unsure[0]}`, which may be {readings}", advice)

    def is_written(self, name: str, rows: Array) -> Array:
        """Keep of a mask the rows whose cell holds something other than a spelling of a gap."""
        if not rows.any():
            return rows
        codes, distinct = self.distinct(name)
        is_text = np.zeros(len(distinct) + 1, bool)
        for code in np.unique(codes[rows & (codes >= 0)]):
            is_text[code] = not self._is_gap(word_for(distinct[code]))
        return np.asarray(rows & is_text[codes])

    @_cached
    def unread(self, name: str) -> Array:
        """Return a mask of the rows whose cell in a column of numbers is text, and no gap."""
        if self.is_typed(name):
            return np.zeros(len(self), bool)
        codes, distinct = self._amounts(name)
        decimal = self._decimal_of(name)
        rows = np.isnan(self.numbers(name))
        for code in np.unique(codes[rows & (codes >= 0)]):  # a listed number is a gap, as meant
            if cells.number(word_for(distinct[code]), decimal) is not None:
                rows &= codes != code
        return self.is_written(name, rows)

    def unread_fault(self, rows: Array, name: str, meant: str, advice: str) -> DataError:
        """Make an error that shows the first of some cells that are not the `meant` kind of value,
        and counts them."""
        row = int(np.argmax(rows))
        if unit := self.unit(name):
            meant += f" in `{unit}`"
        problem = f"holds `{self.written(row, name)}`, which is not {meant}"
        if (count := int(rows.sum())) > 1:
            problem += f"; {count:,} of its cells are not"
        return self.fault(row, name, problem, advice)

    def overlong_fault(self, row: int, advice: str) -> DataError:
        """Make an error that shows a row with more cells than columns, and counts such rows."""
        assert self.overlong is not None
        count = counted(int(self.overlong.sum()), "row")
        problem = f"is followed by more cells than the table has columns ({count} in all)"
        return self.fault(row, self.names[-1], problem, advice)

    def words(self, name: str, is_key: bool = False, known: Collection[str] = ()) -> Words:
        """Return a column's words in order of appearance. Words of three letters or more match in
        any letter case. In a column of keys, `NA` is a key too, and so is any `known` word."""
        codes, distinct = self.distinct(name)
        blank = cells.NOT_A_NUMBER if self.kind(name) == "number" else cells.MISSING
        blank = frozenset([""]) if is_key else blank - {word.lower() for word in known}
        counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
        texts = [word_for(cell) for cell in distinct]
        if all(_WHOLE.fullmatch(text) or text.lower() in blank for text in texts):
            texts = [text.removesuffix(".0") for text in texts]  # as pandas writes them beside gaps
        kept = [
            at for at, t in enumerate(texts) if t.lower() not in blank and not self.is_listed(t)
        ]
        groups = _same_words(kept, texts)
        if is_key:
            groups = [part for codes_of in groups for part in _apart(codes_of, texts, counts)]
        renumbered = np.full(len(distinct) + 1, -1, np.int32)
        for number, members in enumerate(groups):
            renumbered[members] = number
        names = tuple(texts[max(members, key=counts.__getitem__)] for members in groups)
        return Words(renumbered[codes], names)


def _same_words(codes: list[int], texts: list[str]) -> list[list[int]]:
    """Group the codes whose texts are one word."""
    groups: dict[str, list[int]] = {}
    for code in codes:
        text = texts[code]
        is_loose = len(text) > 2 or text.lower() == "no"
        groups.setdefault(normalize("NFKC", text).casefold() if is_loose else text, []).append(code)
    return list(groups.values())


def _apart(codes: list[int], texts: list[str], counts: Array) -> list[list[int]]:
    """Split the codes of a key by spelling, if two of its spellings both have many rows."""
    most = counts[codes].max()
    if len({texts[code] for code in codes if counts[code] > most / 5}) < 2:
        return [codes]
    spellings: dict[str, list[int]] = {}
    for code in codes:
        spellings.setdefault(texts[code], []).append(code)
    return list(spellings.values())


def _plain(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return normalize("NFC", str(value).strip())
