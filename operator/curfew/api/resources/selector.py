"""A selector of labels, as Kubernetes writes it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field

from curfew.api.resources.base import Model, Rule

_TERM = r"([-./\w]+)(?:\s*(==?|!=)\s*([-.\w]*)|\s+(in|notin)\s*\(([-.\w, ]*)\))?|!\s*([-./\w]+)"
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", None: "Exists"}


class Requirement(Model):
    key: Annotated[str, Field(min_length=1, max_length=317)]
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is tested."""
    values: Annotated[list[Annotated[str, Field(max_length=63)]], Field(max_length=256)] = []
    """For `In` and `NotIn`."""

    rules = (
        Rule(
            "are needed for In and NotIn, and for no other operator",
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            lambda one: (one.operator in ("In", "NotIn")) == bool(one.values),
            field="values",
        ),
    )

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        is_found = labels.get(self.key) in self.values if self.values else self.key in labels
        return is_found == (self.operator in ("In", "Exists"))


class Selector(Model):
    match_labels: dict[str, str] = {}
    """Labels that must all be there."""
    match_expressions: Annotated[list[Requirement], Field(max_length=32)] = []
    """Tests that must all pass."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """As kubectl's `--selector` takes it. Raises ValueError."""
        tests = []
        for term in re.split(r",(?![^(]*\))", text):
            if not (found := re.fullmatch(_TERM, term.strip(), re.ASCII)):
                raise ValueError(f"{term!r} is not a test such as KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY or !KEY")
            key, sign, value, word, listed, lacked = found.groups()
            values = [value] if sign else [one.strip() for one in listed.split(",")] if word else []
            operator = "DoesNotExist" if lacked else _OPERATORS[sign or word]
            tests.append({"key": key or lacked, "operator": operator, "values": values})
        return cls.model_validate({"matchExpressions": tests})

    def matches(self, labels: Mapping[str, str]) -> bool:
        has_labels = self.match_labels.items() <= labels.items()
        return has_labels and all(one.is_met_by(labels) for one in self.match_expressions)

    @property
    def keys(self) -> set[str]:
        return {*self.match_labels, *(one.key for one in self.match_expressions)}
