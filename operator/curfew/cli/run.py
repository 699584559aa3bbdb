import asyncio
import json
import os
import sys
from datetime import UTC, datetime
from typing import IO, BinaryIO, NoReturn

import click

from curfew.api.codes import OWN_FAILURE
from curfew.api.resources.manifest import ManifestError, read_manifests
from curfew.api.wire.plan import SecretKey
from curfew.cli.place import prune_local_runs
from curfew.local import linux
from curfew.local.environments import Environments, RunFailure
from curfew.local.outputs import check_apart, open_ledger
from curfew.local.preparation import prepare
from curfew.local.records.settings import with_settings
from curfew.local.review import ignored_without_a_cluster
from curfew.local.runner import Runner
from curfew.local.terminal import tell
from curfew.rules.run.exit_codes import summary_lines
from curfew.rules.spec.keys import offered_by
from curfew.rules.spec.limits import Rejection
from curfew.step_summary import add_step_summary

_AGENT_COMMAND = "curfew.agent_command"


class _CommandAfterDashes(click.Command):
    """Keeps what follows `--` apart from the files, and its own mistakes apart from the agent's exit codes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_AGENT_COMMAND] = args[end + 1 :]
        try:
            return super().parse_args(ctx, args[:end])
        except click.UsageError as error:
            error.show()
            sys.exit(OWN_FAILURE)


def _secret_variables(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[SecretKey, str]:
    variables = {}
    for pair in pairs:
        reference, _, variable = pair.partition("=")
        name, _, key = reference.partition("/")
        if not (name and key and variable):
            raise click.BadParameter("must be NAME/KEY=VARIABLE, with the name of a variable and not its value")
        variables[SecretKey(name=name, key=key)] = variable
    return variables


@click.command("run", cls=_CommandAfterDashes)
@click.argument("files", metavar="FILE... [-- COMMAND...]", nargs=-1, required=True, type=click.File("rb"))
@click.option("--ledger", metavar="PATH", default=os.devnull, help="Write the ledger here. An earlier one is renamed.")
@click.option("--status", metavar="PATH", default=os.devnull, help="Write the final status here, as JSON.")
@click.option(
    "--secret",
    "secrets",
    metavar="NAME/KEY=VARIABLE",
    multiple=True,
    callback=_secret_variables,
    help="Read a Secret's key from this variable, not from the one of the key's name.",
)
@click.option("--no-namespaces", is_flag=True, help="Let the agent see your other processes, and use sudo.")
@click.pass_context
def command(
    context: click.Context,
    files: tuple[BinaryIO, ...],
    ledger: str,
    status: str,
    secrets: dict[SecretKey, str],
    no_namespaces: bool,
) -> NoReturn:
    """Run a manifest with no cluster: the same gateway, and the agent as a local process.

    The agent is COMMAND, else the first container's. AgentRunPolicies in the files apply. Exits with the
    agent's code; 124 when a budget ends the run, 125 on a bad manifest or a failure of its own, 130 on
    Ctrl-C and 143 on SIGTERM.
    """
    linux.keep_memory_private()
    try:
        check_apart(ledger, status, (file.name for file in files))
        manifests = with_settings(read_manifests(files))
        if len(manifests.runs) != 1:
            names = ", ".join(file.name for file in files)
            raise RunFailure(f"{names}: must hold one AgentRun, and holds {len(manifests.runs)}")
        agent_command = context.meta[_AGENT_COMMAND]
        prepared = prepare(
            manifests.runs[0],
            manifests,
            datetime.now(UTC),
            is_command_given=bool(agent_command),
            offered=offered_by(os.environ),
        )
        environments = Environments(prepared, os.environ, secrets)
        runner = Runner(prepared, environments, agent_command, in_namespaces=not no_namespaces)
        for note in (*manifests.doubts, *ignored_without_a_cluster(prepared.run.spec), *environments.notes()):
            tell(note)
        # Opened last, so that a mistake above leaves the record of an earlier run as it was.
        with open_ledger(ledger) as ledger_file, click.open_file(status, "w") as status_file:
            sys.exit(_run(runner, prepared.plan.run, ledger_file, status_file))
    except (ManifestError, Rejection, RunFailure) as error:
        click.echo(f"Error: {error}", err=True)
    except OSError as error:
        click.echo(f"Error: {error.filename or 'curfew run'}: {error.strerror}", err=True)
    sys.exit(OWN_FAILURE)


def _run(runner: Runner, name: str, ledger_file: IO[bytes], status_file: IO[str]) -> int:
    status, code = asyncio.run(runner.run(ledger_file))
    status_file.write(json.dumps(status.as_json(), indent=2) + "\n")
    for line in (f"{status.phase}: {status.reason}: {status.message}", *summary_lines(status)):
        tell(f"{name}: {line}")
    add_step_summary(name, status)
    prune_local_runs()
    return code
