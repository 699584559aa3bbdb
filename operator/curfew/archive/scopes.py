"""Which runs a question is about, as conditions for a query."""

from sqlalchemy import ColumnElement, SQLColumnExpression, exists, not_

from curfew.archive.questions import Scope, requirements
from curfew.archive.schema import Label, RunRow


def in_scope(scope: Scope, *label_is_near: ColumnElement[bool]) -> list[ColumnElement[bool]]:
    """The runs that lived in its period."""
    where = labelled(scope.selector, RunRow.root_id, *label_is_near)
    where += [RunRow.is_live | (RunRow.last_time >= scope.since.timestamp())] if scope.since else []
    where += [RunRow.booked < int(scope.until.timestamp())] if scope.until else []
    where += [RunRow.namespace == scope.namespace] if scope.namespace else []
    return where


def labelled(
    selector: str | None, run_id: SQLColumnExpression[int], *is_near: ColumnElement[bool]
) -> list[ColumnElement[bool]]:
    where: list[ColumnElement[bool]] = []
    for one in requirements(selector or ""):
        has_it = exists().where(Label.key == one.key, Label.run_id == run_id, *is_near)
        has_it = has_it if one.values is None else has_it.where(Label.value.in_(one.values))
        where.append(not_(has_it) if one.is_negated else has_it)
    return where
