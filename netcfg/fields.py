"""The base of every config section, and the kinds of value that keys take."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)
from pydantic_core import PydanticCustomError

from trainnet.common.errors import Diagnostic

MAX_WHOLE = 2**31 - 1


def folded(word: str) -> str:
    """Return a word without case or separators, the form in which choices are compared."""
    return re.sub(r"[-_ ]", "", word).lower()


def word_for(value: object) -> str:
    """Return a label as people write it, so that 3.0 becomes `3`."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_tuple(value: object) -> tuple[object, ...]:
    """Return a tuple as it is, and any other value as a tuple of one."""
    return value if isinstance(value, tuple) else (value,)


def choices(annotation: Any) -> list[str]:
    """Return every word that a type annotation allows."""
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in choices(part)]


def invalid(requirement: str) -> PydanticCustomError:
    """Return a validation error that completes the sentence "`key` must be ..."."""
    return PydanticCustomError("requirement", "{requirement}", {"requirement": requirement})


class Spec(BaseModel):
    """A checked section of a config. The schema shows its docstring and field descriptions."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _match_choice(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str):
            return value
        words = choices(cls.model_fields[str(info.field_name)].annotation)
        return next((word for word in words if folded(word) == folded(value)), value)

    @classmethod
    def config_keys(cls) -> list[str]:
        """Return the keys as a config spells them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    def review(self) -> Iterator[Diagnostic]:
        """Yield the diagnostics that involve several keys. Each names a key of this section."""
        yield from ()

    def given(self, key: str) -> bool:
        """Return whether the key was set, and not left to its default."""
        return key in self.model_fields_set


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def _per_axis(least: int, *words: str) -> tuple[PlainValidator, WithJsonSchema]:
    """Return the validator and schema of a key that takes one number, or one for each axis."""

    def check(value: object) -> object:
        if isinstance(value, str) and folded(value) in words:
            return folded(value)
        items = [_whole(item) for item in as_tuple(value)]
        numbers = [item for item in items if type(item) is int]
        if len(numbers) != len(items):
            others = "".join(f", or `{word}`" for word in words)
            raise invalid(f"a whole number, or a list with one for each axis{others}")
        if not 1 <= len(numbers) <= 3:
            raise invalid("a list of 1 to 3 numbers, one for each axis")
        if min(numbers) < least:
            raise invalid(f"at least {least}")
        if max(numbers) > MAX_WHOLE:
            raise invalid(f"at most {MAX_WHOLE:,}")
        return tuple(numbers)

    number = {"type": "integer", "minimum": least}
    forms = [number, {"type": "array", "items": number, "minItems": 1, "maxItems": 3}]
    named = [{"enum": list(words)}] if words else []
    return PlainValidator(check), WithJsonSchema({"anyOf": [*forms, *named]})


Whole = Annotated[int, Field(ge=-MAX_WHOLE, le=MAX_WHOLE), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1, le=MAX_WHOLE), BeforeValidator(_whole)]
Natural = Annotated[int, Field(ge=0, le=MAX_WHOLE), BeforeValidator(_whole)]
Seed = Annotated[int, Field(ge=0, le=2**64 - 1), BeforeValidator(_whole)]
Number = Annotated[float, Field(ge=-1e38, le=1e38)]  # what float32 can hold
Positive = Annotated[float, Field(gt=0, le=1e38)]
NonNegative = Annotated[float, Field(ge=0, le=1e38)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(_text),
    WithJsonSchema({"type": ["string", "number"]}),
]
AxisSizes = Annotated[tuple[int, ...], *_per_axis(1)]
AxisPadding = Annotated[tuple[int, ...], *_per_axis(0)]
NamedPadding = Annotated[
    tuple[int, ...] | Literal["same", "causal"], *_per_axis(0, "same", "causal")
]
