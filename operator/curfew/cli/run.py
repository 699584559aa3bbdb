import asyncio
import json
import os
import shutil
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import IO, Any, BinaryIO, NoReturn

import click

from curfew.api.codes import OWN_FAILURE
from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import ManifestError, read_manifests
from curfew.api.wire.plan import SecretKey
from curfew.cli.limit_options import limit_options, read_limits
from curfew.cli.place import prune_local_runs
from curfew.local import linux
from curfew.local.command_line import BARE_POD, Wanted, wanted_run
from curfew.local.environments import Environments, RunFailure
from curfew.local.outputs import check_apart, open_ledger
from curfew.local.preparation import Prepared, prepare
from curfew.local.printing import for_a_cluster
from curfew.local.records.settings import with_settings
from curfew.local.review import ignored_without_a_cluster
from curfew.local.runner import Runner
from curfew.local.setups import logins
from curfew.local.terminal import tell
from curfew.rules.run.exit_codes import summary_lines
from curfew.rules.spec.keys import model_keys_in, offered_by
from curfew.rules.spec.limits import Rejection
from curfew.rules.spec.resolve import Laptop
from curfew.step_summary import add_step_summary

_AGENT_COMMAND = "curfew.agent_command"
_LIMITS = ("cost", "tokens", "tool_calls", "timeout")
_EXAMPLE = 'curfew run --cost 5 -- claude -p "Fix the failing tests"'
_IS_LINUX = sys.platform == "linux"
_OFF_LINUX = (
    "Curfew is tested only on Linux. Here the agent can read keys from your other processes, a daemon may outlive "
    "the run, only output counts as a command's progress, and Codex's commands cannot be ended"
)


class _CommandAfterDashes(click.Command):
    """Keeps what follows `--` apart from the files, and its own mistakes apart from the agent's exit codes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_AGENT_COMMAND] = args[end + 1 :]
        try:
            rest = super().parse_args(ctx, args[:end])
            if not ctx.resilient_parsing:
                ctx.params["limits"] = read_limits({name: ctx.params.pop(name) for name in _LIMITS})
                if not (ctx.params["files"] or ctx.meta[_AGENT_COMMAND]):
                    raise click.UsageError(f"Give a command, as in `{_EXAMPLE}`, or a manifest.", ctx)
            return rest
        except click.UsageError as error:
            error.show()
            if end == len(args) and isinstance(error, click.NoSuchOption):
                click.echo(f"A command goes after --, as in `{_EXAMPLE}`.", err=True)
            sys.exit(OWN_FAILURE)


class _ManifestFile(click.File):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> IO[Any]:
        if not os.path.exists(value) and shutil.which(value):
            self.fail(f"{value} is a program; put -- before a command", param, ctx)
        return super().convert(value, param, ctx)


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
@click.argument("files", metavar="[FILE...] [-- COMMAND...]", nargs=-1, type=_ManifestFile("rb"))
@limit_options("The most {}.")
@click.option("--name", help="The run's name. Default: the manifest's, or the command's with five characters more.")
@click.option("--print-manifest", is_flag=True, help="Print the AgentRun, for a cluster, and run nothing.")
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
    limits: Budget,
    name: str | None,
    print_manifest: bool,
    ledger: str,
    status: str,
    secrets: dict[SecretKey, str],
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
    try:
        check_apart(ledger, status, (file.name for file in files))
        agent_command = context.meta[_AGENT_COMMAND]
        manifests = with_settings(read_manifests(files, BARE_POD if agent_command else None))
        if len(manifests.runs) > 1 or not (manifests.runs or agent_command):
            names = ", ".join(file.name for file in files)
            raise RunFailure(f"{names}: must hold one AgentRun, and holds {len(manifests.runs)}")
        wanted = wanted_run(manifests, agent_command, limits, name, os.environ)
        shell = {**os.environ, **wanted.secrets}
        specs = [wanted.run.spec, *(template.spec for template in manifests.templates)]
        laptop = Laptop(offered_by(os.environ), logins(specs, agent_command, os.environ))
        prepared = prepare(
            wanted.run, manifests, datetime.now(UTC), is_command_given=bool(agent_command), laptop=laptop
        )
        if print_manifest:
            keys = {variable: shell[variable] for variable in (*model_keys_in(shell), *wanted.secrets)}
            click.echo(for_a_cluster(wanted.run, prepared, agent_command, keys), nl=False)
            sys.exit(0)
        environments = Environments(prepared, shell, secrets)
        runner = Runner(prepared, environments, agent_command, in_namespaces=not no_namespaces and _IS_LINUX)
        for note in (*manifests.doubts, *_notes(wanted, prepared, is_made=not manifests.runs), *environments.notes()):
            tell(note)
        # Opened last, so that a mistake above leaves the record of an earlier run as it was.
        with open_ledger(ledger) as ledger_file, click.open_file(status, "w") as status_file:
            sys.exit(_run(runner, prepared.plan.run, ledger_file, status_file))
    except (ManifestError, Rejection, RunFailure) as error:
        click.echo(f"Error: {error}", err=True)
    except OSError as error:
        click.echo(f"Error: {error.filename or 'curfew run'}: {error.strerror}", err=True)
    sys.exit(OWN_FAILURE)


def _notes(wanted: Wanted, prepared: Prepared, *, is_made: bool) -> Iterator[str]:
    if not _IS_LINUX:
        yield _OFF_LINUX
    if wanted.defaulted:
        cost, timeout = (prepared.limits.budget_limits[name] for name in ("cost_usd", "timeout"))
        yield f"the limits are {cost} and {timeout}; set your own with {' and '.join(wanted.defaulted)}"
    if is_made and not prepared.plan.providers:
        yield "only time is limited, since the command is not claude, codex or gemini, and your shell has no model key"
    yield from ignored_without_a_cluster(prepared.run.spec)


def _run(runner: Runner, name: str, ledger_file: IO[bytes], status_file: IO[str]) -> int:
    status, code = asyncio.run(runner.run(ledger_file))
    status_file.write(json.dumps(status.as_json(), indent=2) + "\n")
    for line in (f"{status.phase}: {status.reason}: {status.message}", *summary_lines(status)):
        tell(f"{name}: {line}")
    add_step_summary(name, status)
    prune_local_runs()
    return code
