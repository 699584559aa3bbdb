import os
import shutil
import sys
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, NoReturn

import click

from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import read_manifests
from curfew.cli.common.dashes import CommandAfterDashes
from curfew.cli.common.launching import output_options, own_failures, prepare_here, run_here
from curfew.cli.common.limit_options import limit_options
from curfew.local import linux
from curfew.local.command_line import Wanted, wanted_run, with_allowed
from curfew.local.environments import RunFailure
from curfew.local.outputs import check_apart
from curfew.local.preparation import Prepared
from curfew.local.printing import for_a_cluster
from curfew.local.records.settings import with_settings
from curfew.local.records.start import Start
from curfew.local.review import ignored_without_a_cluster
from curfew.rules.spec.keys import model_keys_in
from curfew.rules.spec.own_container import BARE_POD

_IS_LINUX = sys.platform == "linux"
_OFF_LINUX = (
    "Curfew is tested only on Linux. Here the agent can read keys from your other processes, a daemon may outlive "
    "the run, only output counts as a command's progress, and Codex's commands cannot be ended"
)


class _Run(CommandAfterDashes):
    example = 'curfew run --cost 5 -- claude -p "Fix the failing tests"'

    def check(self, ctx: click.Context) -> None:
        if not (ctx.params["files"] or ctx.params["agent_command"]):
            raise click.UsageError(f"Give a command, as in `{self.example}`, or a manifest.", ctx)


class _ManifestFile(click.File):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> IO[Any]:
        if not os.path.exists(value) and shutil.which(value):
            self.fail(f"{value} is a program; put -- before a command", param, ctx)
        return super().convert(value, param, ctx)


def _secret_variables(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for pair in pairs:
        reference, _, variable = pair.partition("=")
        name, _, key = reference.partition("/")
        if not (name and key and variable):
            raise click.BadParameter("must be NAME/KEY=VARIABLE, with the name of a variable and not its value")
        variables[reference] = variable
    return variables


@click.command("run", cls=_Run)
@click.argument("files", metavar="[FILE...] [-- COMMAND...]", nargs=-1, type=_ManifestFile("rb"))
@limit_options("The most {}.")
@click.option("--allow", "allowed", metavar="URL", multiple=True, help="Fence the agent in, and let it reach this.")
@click.option("--name", help="The run's name. Default: the manifest's, or the command's with five characters more.")
@click.option("--print-manifest", is_flag=True, help="Print the AgentRun, for a cluster, and run nothing.")
@output_options
@click.option(
    "--secret",
    "secrets",
    metavar="NAME/KEY=VARIABLE",
    multiple=True,
    callback=_secret_variables,
    help="Read a Secret's key from this variable, not from the one of the key's name.",
)
@click.option("--no-namespaces", is_flag=True, help="Let the agent see your other processes, and use sudo.")
def command(
    files: tuple[BinaryIO, ...],
    agent_command: list[str],
    limits: Budget,
    allowed: tuple[str, ...],
    name: str | None,
    print_manifest: bool,
    ledger: str,
    status: str,
    notify: str | None,
    secrets: dict[str, str],
    no_namespaces: bool,
) -> NoReturn:
    """Run an agent under a budget, with no cluster.

    \b
    curfew run --cost 5 --timeout 30m -- claude -p "Fix the failing tests"

    With no AgentRun in the files, the limits are $5 and an hour, and claude, codex and gemini keep the provider and
    the login that they have. With one, the flags override it, and the agent is COMMAND or else its first container's.
    Exits with the agent's code; 124 when a budget ends the run, 125 on a bad manifest or a failure of its own, 130 on
    Ctrl-C and 143 on SIGTERM.
    """
    linux.keep_memory_private()
    with own_failures():
        check_apart(ledger, status, (file.name for file in files))
        given = read_manifests(files, BARE_POD if agent_command else None)
        manifests = with_settings(given)
        if len(manifests.runs) > 1 or not (manifests.runs or agent_command):
            names = ", ".join(file.name for file in files)
            raise RunFailure(f"{names}: must hold one AgentRun, and holds {len(manifests.runs)}")
        wanted = with_allowed(wanted_run(manifests, agent_command, limits, name, os.environ), allowed)
        prepared = prepare_here(wanted, manifests, agent_command)
        if print_manifest:
            shell = {**os.environ, **wanted.secrets}
            keys = {variable: shell[variable] for variable in (*model_keys_in(shell), *wanted.secrets)}
            click.echo(for_a_cluster(wanted.run, prepared, agent_command, keys), nl=False)
            sys.exit(0)
        start = Start(
            others=[one.as_written() for one in (*given.policies, *given.quotas, *given.templates)],
            command=agent_command,
            is_made=not manifests.runs,
            in_namespaces=not no_namespaces and _IS_LINUX,
            secret_variables=secrets,
        )
        notes = *manifests.doubts, *_notes(wanted, prepared, is_made=start.is_made)
        run_here(wanted, prepared, agent_command, start, notes, ledger, status, notify)


def _notes(wanted: Wanted, prepared: Prepared, *, is_made: bool) -> Iterator[str]:
    if not _IS_LINUX:
        yield _OFF_LINUX
    if wanted.defaulted:
        cost, timeout = (prepared.limits.budget_limits[name] for name in ("cost_usd", "timeout"))
        yield f"the limits are {cost} and {timeout}; set your own with {' and '.join(wanted.defaulted)}"
    if is_made and not prepared.plan.providers:
        yield "only time is limited, since the command is not claude, codex or gemini, and your shell has no model key"
    yield from ignored_without_a_cluster(prepared.run.spec)
