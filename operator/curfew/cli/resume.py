import asyncio
import os
import sys
from typing import NoReturn

import click

from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import manifests_of, validate
from curfew.api.resources.run import AgentRun
from curfew.api.text import literal, printable
from curfew.cli.common.dashes import CommandAfterDashes
from curfew.cli.common.launching import output_options, own_failures, prepare_here, run_here
from curfew.cli.common.limit_options import limit_options
from curfew.cli.common.place import cluster_or_local, complete_run, local_hint, namespace_option
from curfew.local import linux
from curfew.local.command_line import Wanted, secrets_in_settings
from curfew.local.environments import RunFailure
from curfew.local.outputs import check_apart
from curfew.local.records.resuming import find_earlier
from curfew.local.records.settings import with_settings
from curfew.local.records.start import REDACTED
from curfew.local.records.store import Store
from curfew.rules.spec.resuming import CannotResume, Resumption, link_to


class _Resume(CommandAfterDashes):
    example = "curfew resume RUN -- git diff"


@click.command("resume", cls=_Resume)
@click.argument("run", metavar="RUN [-- COMMAND...]", shell_complete=complete_run)
@limit_options("The new run's {}.")
@click.option("--input", "task", metavar="TEXT", help="The next message to a coding agent; for others, CURFEW_INPUT.")
@click.option("--wait", is_flag=True, help="Follow the new run to its end, as is always done with a local one.")
@click.option("--force", is_flag=True, help="Go on although the teardown of RUN was not seen.")
@click.option("--exceed-template", is_flag=True, help="Go past the template's budget. Takes the right to create pods.")
@output_options
@namespace_option
@cluster_or_local
def command(
    run: str,
    agent_command: list[str],
    limits: Budget,
    task: str | None,
    wait: bool,
    force: bool,
    exceed_template: bool,
    ledger: str,
    status: str,
    notify: str | None,
    namespace: str | None,
    store: Store | None,
    context: str | None,
) -> NoReturn:
    """Go on from a finished run, with its files and its conversation, and print the new run's name.

    A limit that is not given is what RUN left. COMMAND, such as `git diff`, runs in the workspace in place of the
    agent. --ledger, --status and --notify are for local runs. The exit codes are those of `curfew submit` and
    `curfew run`.
    """
    words = [literal(word) for word in agent_command]
    wanted = Resumption(budget=limits, input=task, command=words or None, force=force, exceeds_template=exceed_template)
    with own_failures():
        if store:
            _here(store, run, wanted, ledger, status, notify)
        if notify:
            raise RunFailure("--notify is for local runs; in a cluster, set the chart's `notifications`")
        if (ledger, status) != (os.devnull, os.devnull):
            raise RunFailure("--ledger and --status are for local runs; in a cluster, use `curfew timeline`")
        sys.exit(asyncio.run(_in_cluster(context, namespace, run.rpartition("/")[2], wanted, wait)))


def _here(store: Store, name: str, resumption: Resumption, ledger: str, status: str, notify: str | None) -> NoReturn:
    linux.keep_memory_private()
    check_apart(ledger, status, ())
    ledger, status = (path if path == "-" else os.path.abspath(path) for path in (ledger, status))
    earlier = find_earlier(store, name)
    start, run = earlier.start, validate(AgentRun, resumption.of(earlier.run), "the new run")
    link = link_to(earlier.run, run, earlier.successor)
    command = [] if resumption.command else start.command
    if REDACTED in str([command, link.inherited]):
        raise CannotResume(name, "was started with a key written out, which is not kept; start it anew")
    os.chdir(start.folder)
    os.environ["PWD"] = start.folder
    wanted = Wanted(run, secrets_in_settings(start.command, os.environ) if start.is_made else {})
    manifests = with_settings(manifests_of(start.others, "the earlier run"))
    prepared = prepare_here(wanted, manifests, command, link)
    notes = *manifests.doubts, f"{prepared.plan.run} goes on from {earlier.record.name}, in {start.folder}"
    run_here(wanted, prepared, command, start, notes, ledger, status, notify)


async def _in_cluster(context: str | None, namespace: str | None, name: str, wanted: Resumption, wait: bool) -> int:
    from curfew.kube import KubeError, connect
    from curfew.submit.resume import resume

    try:
        async with connect(context) as kube:
            return await resume(kube, namespace or kube.namespace, name, wanted, wait=wait)
    except KubeError as error:
        raise RunFailure(f"{error}{local_hint(name)}") from None
    except CannotResume as refusal:
        raise RunFailure(f"{printable(refusal.sentence)}{local_hint(name)}") from None
