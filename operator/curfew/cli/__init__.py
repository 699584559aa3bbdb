"""The `curfew` command. Modules here hold arguments only."""

from importlib import import_module

import click

_SUBCOMMANDS = (
    "run",
    "check",
    "submit",
    "list",
    "stop",
    "extend",
    "timeline",
    "suggest",
    "usage",
    "ui",
    "operator",
    "archive",
    "gateway",
)


class _Subcommands(click.Group):
    """Imports a subcommand only when it is used: the gateway must start fast and stay small."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = import_module(f"curfew.cli.{cmd_name}").command
        return command


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="curfew")
def main() -> None:
    """Hard ceilings, per-tool timeouts and a real stop for AI-agent runs."""
