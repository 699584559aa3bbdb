"""The base of what users write, and its scalar types.

A `Rule` is written once for each of its two judges: in CEL for `kubectl apply`, and in Python for
`curfew check` and `curfew run`.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

import durationpy
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError

from curfew.api.text import duration_text

GROUP = "curfew.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

VALIDATIONS = "x-kubernetes-validations"
_INITIALISMS = ("arn", "id", "uid", "url", "usd")


@dataclass(frozen=True)
class Rule:
    message: str
    cel: str
    holds: Callable[[Any], object]
    # The field to blame, where it is not the object itself.
    field: str | None = None

    def as_validation(self) -> dict[str, str]:
        blame = {"fieldPath": f".{self.field}"} if self.field else {}
        return {"rule": self.cel, "message": self.message, **blame}


def _yaml_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.upper() if word in _INITIALISMS else word.title() for word in rest)


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=_yaml_name,
        serialize_by_alias=True,
        extra="forbid",
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        """A key with nothing after it counts as absent, as it does for the API server."""
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data

    @model_validator(mode="after")
    def _obey_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise PydanticCustomError("rule", "{message}", {"message": rule.message, "field": rule.field})
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        if cls.rules:
            handler.resolve_ref_schema(schema)[VALIDATIONS] = [rule.as_validation() for rule in cls.rules]
        return schema

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def as_written(self) -> dict[str, Any]:
        """With no defaults, and no status."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"status"})


class OpenModel(Model):
    """A Kubernetes type of which Curfew reads a few fields and keeps the rest."""

    model_config = ConfigDict(extra="allow")


def text_like(pattern: str, max_length: int, message: str) -> tuple[AfterValidator, WithJsonSchema]:
    """Annotations for a string of a given form, refused with `message` rather than with the pattern."""

    def check(text: str) -> str:
        if len(text) > max_length or not re.fullmatch(pattern, text):
            raise ValueError(message)
        return text

    rule = {"rule": f"self.matches(r'''^({pattern})$''')", "message": message}
    schema = {"type": "string", "maxLength": max_length, VALIDATIONS: [rule]}
    return AfterValidator(check), WithJsonSchema(schema)


def named_list(max_items: int, key: str = "name") -> tuple[Any, AfterValidator]:
    """Annotations for a list in which each item has its own name."""

    def check(items: Iterable[Any]) -> Any:
        seen = set()
        for name in (str(getattr(item, key)) for item in items):
            if name in seen:
                raise ValueError(f"the {key} {name!r} is used twice")
            seen.add(name)
        return items

    keyed: dict[str, Any] = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    return Field(max_length=max_items, json_schema_extra=keyed), AfterValidator(check)


_DURATION = r"0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+"
_MAX_DURATION_LENGTH = 24
_LONGEST = "720h"


def _duration_from(least: str) -> tuple[BeforeValidator, PlainSerializer, WithJsonSchema]:
    message = f"must be a duration such as 500ms, 30s or 1h30m, from {least} to {_LONGEST}; a day is 24h"

    def parse(text: object) -> float:
        if isinstance(text, str) and len(text) <= _MAX_DURATION_LENGTH and re.fullmatch(_DURATION, text):
            try:
                duration = durationpy.from_str(text)
            except (OverflowError, durationpy.DurationError) as error:
                raise ValueError(message) from error
            if durationpy.from_str(least) <= duration <= durationpy.from_str(_LONGEST):
                return float(duration.total_seconds())
        raise ValueError(message)

    bounds = f"duration(self) >= duration('{least}') && duration(self) <= duration('{_LONGEST}')"
    rule = {"rule": f"self.matches('^({_DURATION})$') && {bounds}", "message": message}
    schema = {"type": "string", "maxLength": _MAX_DURATION_LENGTH, VALIDATIONS: [rule]}
    return BeforeValidator(parse), PlainSerializer(duration_text), WithJsonSchema(schema)


def _number(value: object) -> object:
    if isinstance(value, str | bool):
        raise ValueError("must be a number, with no quotes, commas or currency sign")
    return value


_MOST_DOLLARS = 1_000_000_000

# Durations are written in Go's notation and held as seconds.
Duration = Annotated[float, *_duration_from("0s")]
Timeout = Annotated[float, *_duration_from("1ms")]
GracePeriod = Annotated[float, *_duration_from("1s")]
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_number)]
Dollars = Annotated[
    Decimal,
    Field(ge=0, le=_MOST_DOLLARS),
    BeforeValidator(_number),
    PlainSerializer(float, when_used="json"),
    WithJsonSchema({"type": "number", "minimum": 0, "maximum": _MOST_DOLLARS}),
]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = f"{_LABEL}([.]{_LABEL})*"
_NAME_HELP = "must be lower-case letters, digits and '-', start and end with a letter or digit"
Label = Annotated[str, *text_like(_LABEL, 63, f"{_NAME_HELP}, and be 63 characters at most")]
RunName = Annotated[str, *text_like(_OBJECT_NAME, 63, f"{_NAME_HELP}, and be 63 characters at most")]
ObjectName = Annotated[str, *text_like(_OBJECT_NAME, 253, _NAME_HELP)]
NamePrefix = Annotated[str, *text_like(f"{_OBJECT_NAME}-*", 253, "must be lower-case letters, digits and '-'")]
_WORD = "[a-zA-Z0-9]([-_.a-zA-Z0-9]{0,61}[a-zA-Z0-9])?"
_WORD_HELP = "63 letters, digits, '-', '_' and '.' at most, with a letter or digit at each end"


def _check_keys(entries: dict[str, str], flags: int = 0) -> dict[str, str]:
    for key in entries:
        if not re.fullmatch(f"({_OBJECT_NAME}/)?{_WORD}", key, re.ASCII | flags):
            raise ValueError(f"the key {key!r} must be {_WORD_HELP}; a prefix such as example.com/ may come first")
    return entries


def _check_labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in _check_keys(labels).items():
        if value and not re.fullmatch(_WORD, value):
            raise ValueError(f"the value of {key} must be {_WORD_HELP}")
    return labels


# The API server has these rules built in, so they need no CEL.
LABELS = AfterValidator(_check_labels)
ANNOTATIONS = AfterValidator(lambda entries: _check_keys(entries, re.IGNORECASE))
_HOST = r"[-.\w]+|\[[0-9a-fA-F:.]+\]"
PORT = r"[1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]"
_URL_HELP = "must be an http:// or https:// URL, with no user or password"
Url = Annotated[str, *text_like(rf"https?://({_HOST})(:({PORT}))?([/?]\S*)?", 2048, _URL_HELP)]
