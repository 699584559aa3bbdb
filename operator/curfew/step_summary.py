"""Adds a finished run to the summary of its job, in GitHub Actions."""

import os
import re

import click

from curfew.api.resources.status import RunStatus
from curfew.api.text import printable
from curfew.rules.run.exit_codes import summary_lines


def add_step_summary(name: str, status: RunStatus) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(_markdown(name, status))
        except OSError as error:
            click.echo(printable(f"Warning: GITHUB_STEP_SUMMARY cannot be written: {error}"), err=True)


def _markdown(name: str, status: RunStatus) -> str:
    warnings = (f"warning: {warning.message}" for warning in status.warnings or ())
    lines = f"{status.reason}: {status.message}", *summary_lines(status), *warnings
    parts = [f"### Curfew: `{name}` {status.phase}", _as_text("\n".join(map(printable, lines)))]
    if status.output:
        parts += ["The agent's answer:", _as_text(status.output)]
    return "\n" + "\n\n".join(parts) + "\n"


def _as_text(text: str) -> str:
    """An agent's words must not become links or images. The fence is longer than any that they hold."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
