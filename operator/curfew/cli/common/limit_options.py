"""The flags for a budget's four limits, which `run` sets and `extend` adds to."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from curfew.api.resources.budget import Budget

Command = TypeVar("Command", bound=Callable[..., Any])

# Each with its field of the budget, its metavar, and what it counts.
_FLAGS = {
    "--cost": ("costUSD", "N", "dollars, such as 2.50"),
    "--tokens": ("tokens", "N", "tokens, such as 200k"),
    "--tool-calls": ("toolCalls", "N", "tool calls"),
    "--timeout": ("timeout", "D", "time, such as 30m"),
}


def limit_options(help: str, *, has_timeout: bool = True) -> Callable[[Command], Command]:
    """`help` has a place for what each flag counts."""

    def add(command: Command) -> Command:
        for flag, (_, metavar, what) in reversed(_FLAGS.items()):
            if has_timeout or flag != "--timeout":
                command = click.option(flag, metavar=metavar, help=help.format(what))(command)
        return command

    return add


def read_limits(given: Mapping[str, str | None]) -> "Budget":
    """Raises BadParameter."""
    from curfew.api.resources.budget import Budget
    from curfew.rules.spec.limits import Rejection, read_amount

    limits: dict[str, Any] = {}
    for flag, (field, *_) in _FLAGS.items():
        try:
            if (text := given.get(flag.removeprefix("--").replace("-", "_"))) is not None:
                limits |= read_amount(field, text).as_json()
        except Rejection as rejection:
            raise click.BadParameter(str(rejection), param_hint=flag) from None
    return Budget.model_validate(limits)
