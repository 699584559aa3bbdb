from datetime import datetime

import click
from rich.console import Console

from curfew.archive import usage_report
from curfew.archive.access import Access
from curfew.archive.dates import period
from curfew.archive.questions import DIMENSIONS, Scope, UsageQuestion, dimensions, time_zone
from curfew.cli.common.report_options import archive_source, errors_shown, warn

_FORMATS = {"csv": usage_report.usage_csv, "json": usage_report.usage_json, "focus": usage_report.usage_focus}


@click.command("usage")
@click.option("--since", metavar="DATE", help="Such as 2026-12-01, 'last month' or 7d. Default: this month.")
@click.option("--until", metavar="DATE", help="The last day or month to take in. Default: now.")
@click.option(
    "--by",
    multiple=True,
    metavar="LIST",
    help=f"What to group by: {', '.join(DIMENSIONS)} or label:KEY, with commas. Default: namespace.",
)
@click.option("-n", "--namespace", metavar="NS", help="Only this namespace. Default: all, if you may read all.")
@click.option("-l", "--selector", metavar="LABELS", help="Only the trees whose root this label selector matches.")
@click.option("--time-zone", "zone", metavar="ZONE", default="UTC", show_default=True, help="Where days end.")
@click.option("-o", "--output", type=click.Choice(["table", *_FORMATS]), default="table", help="The format.")
@archive_source
def command(
    since: str | None,
    until: str | None,
    by: tuple[str, ...],
    namespace: str | None,
    selector: str | None,
    zone: str,
    output: str,
    archive: Access,
) -> None:
    """Say where the money went, from the archive or from the records of local runs.

    A call counts on the day when it ended, under the labels and the creator of its tree's root. Where a quota has
    another count, a warning says by how much and why.
    """
    with errors_shown():
        start, end = period(since, until, datetime.now(time_zone(zone)))
        names = [*usage_report.FOCUS_DIMENSIONS, *by] if output == "focus" else by or ["namespace"]
        scope = Scope(since=start, until=end, namespace=namespace, selector=selector)
        question = UsageQuestion(scope=scope, by=dimensions(",".join(names)), time_zone=time_zone(zone).key)
        usage = archive.usage(question)
    if output == "table":
        console = Console()
        # A pipe has no width, and must get each row whole.
        console.width = console.width if console.is_terminal else 10_000
        console.print(usage_report.usage_table(question, usage))
    else:
        click.echo(_FORMATS[output](question, usage).rstrip("\n"))
    warn(usage_report.warnings(usage, time_zone(zone)))
