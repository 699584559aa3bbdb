"""What `curfew run` and `curfew resume` share: starting a run on this machine."""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NoReturn

import click

from curfew.api.codes import OWN_FAILURE
from curfew.api.notifying import NOTIFY_URL_VARIABLE
from curfew.api.resources.manifest import ManifestError, Manifests
from curfew.api.text import printable
from curfew.api.wire.plan import SecretKey
from curfew.cli.common.limit_options import Command
from curfew.cli.common.place import prune_local_runs
from curfew.local.command_line import Wanted
from curfew.local.environments import Environments, RunFailure
from curfew.local.outputs import open_ledger
from curfew.local.preparation import Prepared, prepare
from curfew.local.records.start import Start
from curfew.local.runner import Runner
from curfew.local.setups import logins
from curfew.local.terminal import tell
from curfew.rules.run.exit_codes import summary_lines
from curfew.rules.spec.keys import offered_by
from curfew.rules.spec.limits import Rejection
from curfew.rules.spec.resolve import Laptop
from curfew.rules.spec.resuming import CannotResume, Link, continued
from curfew.step_summary import add_step_summary


def output_options(command: Command) -> Command:
    options: Iterable[Callable[[Command], Command]] = (
        click.option(
            "--notify",
            metavar="URL",
            help=f"Post here when the run needs you, or ends badly. Default: ${NOTIFY_URL_VARIABLE}.",
        ),
        click.option("--status", metavar="PATH", default=os.devnull, help="Write the final status here, as JSON."),
        click.option(
            "--ledger", metavar="PATH", default=os.devnull, help="Write the ledger here. An earlier one is renamed."
        ),
    )
    for option in options:
        command = option(command)
    return command


@contextmanager
def own_failures() -> Iterator[None]:
    try:
        yield
    except CannotResume as refusal:
        _fail(printable(refusal.sentence))
    except (ManifestError, Rejection, RunFailure) as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename or 'curfew run'}: {error.strerror}")


def prepare_here(wanted: Wanted, manifests: Manifests, command: Sequence[str], link: Link | None = None) -> Prepared:
    """Raises Rejection."""
    specs = [continued(wanted.run, link).spec, *(template.spec for template in manifests.templates)]
    folder = None
    with suppress(FileNotFoundError):
        folder = os.fsencode(os.getcwd()).decode(errors="replace")
    laptop = Laptop(offered_by(os.environ), logins(specs, command, os.environ), folder)
    return prepare(wanted.run, manifests, datetime.now(UTC), is_command_given=bool(command), laptop=laptop, link=link)


def run_here(
    wanted: Wanted,
    prepared: Prepared,
    command: Sequence[str],
    start: Start,
    notes: Iterable[str],
    ledger: str,
    status: str,
    notify: str | None,
) -> NoReturn:
    """`ledger` and `status` are the paths to write."""
    renamed = {
        SecretKey(name=ref.partition("/")[0], key=ref.partition("/")[2]): name
        for ref, name in start.secret_variables.items()
    }
    if notify == "":
        raise RunFailure("--notify is empty; give it a URL")
    given = {NOTIFY_URL_VARIABLE: notify} if notify else {}
    environments = Environments(prepared, {**os.environ, **wanted.secrets, **given}, renamed)
    runner, name = Runner(prepared, environments, command, start), prepared.plan.run
    for note in (*notes, *environments.notes()):
        tell(note)
    # Opened last, so that a mistake above leaves the record of an earlier run as it was.
    with open_ledger(ledger) as ledger_file, click.open_file(status, "w") as status_file:
        final, code = asyncio.run(runner.run(ledger_file))
        status_file.write(json.dumps(final.as_json(), indent=2) + "\n")
    for line in (f"{final.phase}: {final.reason}: {final.message}", *summary_lines(final)):
        tell(f"{name}: {line}")
    add_step_summary(name, final)
    prune_local_runs()
    sys.exit(code)


def _fail(message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(OWN_FAILURE)
