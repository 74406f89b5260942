"""The keys that say how a table file is written, and what to do about its gaps."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Spec, Text, as_tuple, folded, invalid

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_SEPARATORS |= dict.fromkeys(["space", "spaces", "whitespace"], " ")
_UNITS = {
    "s": "s sec second",
    "min": "min minute t",
    "h": "h hr hour hourly",
    "d": "d day daily",
    "w": "w wk week weekly",
    "mo": "mo mon month monthly",
    "q": "q quarter quarterly",
    "y": "y yr year yearly",
}


def _interval(value: object) -> str:
    match = re.fullmatch(r"([1-9][0-9]{0,4})?([a-z]+)", folded(str(value)))
    for unit, words in _UNITS.items():
        if match and {match[2], match[2].removesuffix("s")} & set(words.split()):
            return f"{match[1] or 1}{unit}"
    raise invalid("a period such as `30s`, `15min`, `1h`, `1d`, `1w`, `1mo`, `1q` or `1y`")


_ONE = {"type": ["string", "number"]}
Names = Annotated[
    tuple[Text, ...],
    BeforeValidator(as_tuple),
    WithJsonSchema({"anyOf": [_ONE, {"type": "array", "items": _ONE}]}),
]
# One name is written out bare, as release 0.1.0 wrote it, so that its sweeps keep their names.
IdNames = Annotated[Names, PlainSerializer(lambda names: names[0] if len(names) == 1 else names)]
Interval = Annotated[str, PlainValidator(_interval), WithJsonSchema({"type": "string"})]


class Gaps(Spec):
    """The keys that say which values are missing, and what to do about them."""

    missing: Literal["error", "drop", "fill"] = Field(
        "error",
        description="What to do about a gap. `fill` carries the last value forward and drops "
        "leading gaps; filled targets stay out of the loss and the scores.",
    )
    missing_values: Names = Field((), description="Values that stand for a gap, such as `[-200]`.")


class TableFormat(Gaps):
    """The keys that say how a table is written. They are needed only where a file is ambiguous."""

    separator: Text | None = Field(None, description="One character, or `tab` or `space`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    encoding: Text | None = Field(None, description="Found for UTF-8, UTF-16 and Windows-1252.")
    header: bool | None = Field(None, description="Whether the columns have names.")
    time_format: Text | None = Field(None, description="As for `strptime`, such as `%d/%m/%Y`.")
    units: bool | None = Field(None, description="`false` reads `12 kg` as a word, not as 12.")
    sheet: Text | None = Field(None, description="Of an xlsx file: a name, or a number from 0.")

    @property
    def separator_character(self) -> str | None:
        """Return the separator as a character, where the config may give a word such as `tab`."""
        return self.separator and _SEPARATORS.get(self.separator.lower(), self.separator)

    def review_format(self) -> Iterator[Diagnostic]:
        """Yield an error for a separator or an encoding that cannot be used."""
        if self.separator_character and (
            len(self.separator_character) > 1 or self.separator_character in '"\r\n\0'
        ):
            advice = 'write one character in quotes, such as ";", or `tab` or `space`'
            yield key_error("separator", f"data `separator` cannot be `{self.separator}`", advice)
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            advice = "common ones are `utf-8`, `utf-16`, `cp1252`, `cp1251`, `gbk` and `shift_jis`"
            yield key_error("encoding", f"unknown data encoding `{self.encoding}`", advice)
