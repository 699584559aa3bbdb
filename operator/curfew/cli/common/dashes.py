"""A subcommand that takes the flags for limits, and an agent's command after `--`."""

import sys

import click

from curfew.api.codes import OWN_FAILURE
from curfew.cli.common.limit_options import read_limits

_LIMITS = ("cost", "tokens", "tool_calls", "timeout")


class CommandAfterDashes(click.Command):
    """Gives the function `limits` and `agent_command`. Its own mistakes are kept apart from the agent's exit codes."""

    example: str

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:end])
            if not ctx.resilient_parsing:
                ctx.params["limits"] = read_limits({name: ctx.params.pop(name) for name in _LIMITS})
                ctx.params["agent_command"] = args[end + 1 :]
                self.check(ctx)
            return rest
        except click.UsageError as error:
            error.show()
            if end == len(args) and isinstance(error, click.NoSuchOption):
                click.echo(f"A command goes after --, as in `{self.example}`.", err=True)
            sys.exit(OWN_FAILURE)

    def check(self, ctx: click.Context) -> None:
        """Raises UsageError."""
