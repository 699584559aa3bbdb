import click

from curfew.archive.access import Access
from curfew.archive.finding import find_runs
from curfew.archive.questions import RunsQuestion
from curfew.cli.common.report_options import errors_shown, ledger_source, opened, warn
from curfew.reports import files
from curfew.reports.document import json_text
from curfew.reports.suggest import suggest
from curfew.reports.suggest_yaml import suggestions_yaml


@click.command("suggest", context_settings={"show_default": True})
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("-l", "--selector", metavar="LABELS", help="Also take the runs that this label selector matches.")
@ledger_source
@click.option("--headroom", type=click.IntRange(0, 10_000), default=50, metavar="PERCENT", help="What to add to p99.")
@click.option(
    "--min-calls", type=click.IntRange(1), default=20, metavar="N", help="Suggest nothing from fewer completed calls."
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", help="The format.")
def command(
    names: tuple[str, ...],
    selector: str | None,
    namespace: str | None,
    archive: Access,
    ledgers: tuple[str, ...],
    headroom: int,
    min_calls: int,
    output: str,
) -> None:
    """Suggest each tool's timeouts from what its calls took.

    Takes runs in the cluster and its archive by name or label. With --ledger it takes those named, or all in
    the files.
    """
    if ledgers and selector is not None:
        raise click.UsageError("A ledger holds no labels, so --selector needs a cluster. Name the runs instead.")
    with errors_shown():
        if ledgers:
            histories = files.read_files(opened(ledgers))
            runs = files.matching(histories, names, namespace)
        elif names or selector is not None:
            histories, runs = find_runs(archive, RunsQuestion(namespace=namespace, names=[*names], selector=selector))
        else:
            raise click.UsageError("Name runs in the cluster, or give --selector LABELS or --ledger PATH.")
    warnings = [*histories.warnings, *(warning for run in runs for warning in run.warnings())]
    warn(warnings)
    suggestions = suggest(runs, headroom / 100, min_calls)
    if not suggestions:
        raise click.ClickException("there is nothing to measure: no tool call or model call has ended in these runs")
    if output == "json":
        click.echo(json_text({"runs": len(runs), "suggestions": suggestions, "warnings": warnings}))
    else:
        click.echo(suggestions_yaml(suggestions, len(runs), headroom / 100))
