"""A selector of labels, as Kubernetes writes it."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from curfew.api.resources.base import Model, Rule
from curfew.api.selectors import LabelFilter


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
        return LabelFilter(self.key, self.values, self.operator in ("NotIn", "DoesNotExist")).is_met_by(labels)


class Selector(Model):
    match_labels: dict[str, str] = {}
    """Labels that must all be there."""
    match_expressions: Annotated[list[Requirement], Field(max_length=32)] = []
    """Tests that must all pass."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        has_labels = self.match_labels.items() <= labels.items()
        return has_labels and all(one.is_met_by(labels) for one in self.match_expressions)

    @property
    def keys(self) -> set[str]:
        return {*self.match_labels, *(one.key for one in self.match_expressions)}
