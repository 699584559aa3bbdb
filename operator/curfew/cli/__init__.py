"""The `curfew` command. Modules here hold arguments only."""

import gc
from importlib import import_module
from types import ModuleType

import click

_SUBCOMMANDS = (
    "run",
    "check",
    "submit",
    "list",
    "logs",
    "stop",
    "extend",
    "approve",
    "deny",
    "resolve",
    "resume",
    "timeline",
    "suggest",
    "usage",
    "correct",
    "ui",
    "operator",
    "archive",
    "door",
    "gateway",
    "relay",
)


def import_quickly(name: str) -> ModuleType:
    """Imports make no garbage, and looking for some in what they make slows a start and an exit."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


class _Subcommands(click.Group):
    """Imports a subcommand only when it is used: the gateway must start fast and stay small."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = import_quickly(f"curfew.cli.{cmd_name}").command
        return command


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="curfew")
def main() -> None:
    """Hard ceilings, per-tool timeouts and a real stop for AI-agent runs."""
