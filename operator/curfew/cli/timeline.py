from datetime import UTC, datetime
from pathlib import Path

import click
from rich.console import Console

from curfew.archive.access import Access
from curfew.archive.finding import find_runs
from curfew.archive.questions import RunsQuestion
from curfew.cli.common.place import complete_run
from curfew.cli.common.report_options import errors_shown, ledger_source, opened, warn
from curfew.local.records.store import Store
from curfew.reports import files, terminal
from curfew.reports.document import timeline_json
from curfew.reports.page import timeline_html
from curfew.reports.timeline import build_timeline


@click.command("timeline")
@click.argument("run", required=False, shell_complete=complete_run)
@ledger_source
@click.option("-o", "--output", type=click.Choice(["text", "json"]), help="The format. Default: text.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained page there.")
@click.option("--all", "everything", is_flag=True, help="Give every call a row, however many there are.")
def command(
    run: str | None,
    namespace: str | None,
    archive: Access,
    ledgers: tuple[str, ...],
    output: str | None,
    html: Path | None,
    everything: bool,
) -> None:
    """Draw a run's calls, phases and endings.

    RUN is a run in the cluster, live or finished, or in the archive. Of local runs the newest is the default.
    With --ledger it is a name or UID, and is needed only where the files hold several unrelated runs.
    """
    with errors_shown():
        if html and html.exists() and any(path != "-" and html.samefile(path) for path in ledgers):
            raise click.UsageError("--html would overwrite the ledger; give it another path.")
        if ledgers:
            histories = files.read_files(opened(ledgers))
            root = files.the_run(histories, run, namespace)
        elif run := run or _newest_local_run(archive):
            histories, [root] = find_runs(
                archive, RunsQuestion(namespace=namespace, names=[run], with_descendants=True)
            )
        else:
            raise click.UsageError("Name a run, or give --ledger PATH.")
        timeline = build_timeline(histories, root, datetime.now(UTC))
        if html:
            html.write_text(timeline_html(timeline), encoding="utf-8")
    if output == "json":
        click.echo(timeline_json(timeline))
    elif output or not html:
        terminal.draw(timeline, Console(), everything=everything)
    warn(timeline.warnings)


def _newest_local_run(archive: Access) -> str | None:
    records = archive.database.records() if isinstance(archive.database, Store) else []
    runs = filter(None, (record.read() for record in reversed(records)))
    return next((run["metadata"]["uid"] for run in runs if "parentUID" not in run["status"]), None)
