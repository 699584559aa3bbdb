"""The gateway beside that of the last release, in a run with one tool server, and in one with one provider.

The two take turns, and each figure is the median of their rounds. A difference of under 5% is noise.
"""

import compileall
import os
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from statistics import median
from unittest.mock import patch

import uvloop

from e2e.bench import load, model_load, subjects
from e2e.bench.proxies import CALLS, FIGURES, medians, one_round
from e2e.bench.table import Row
from e2e.suite.test_upgrade import LAST_RELEASE
from tests.support.programs import REPO

ROUNDS, NOISE = 7, 1.05


def model_calls(sources):
    """Both gateways stay up, and take turns with a hundred calls each."""
    with model_load.mock() as mock, ExitStack() as stack:
        gateways = []
        for source in sources:
            with patch.dict(os.environ, PYTHONPATH=source):
                gateways.append(stack.enter_context(model_load.curfew(mock.url)))
        for what, stream in ("A small model call", False), ("A stream's first token", True):
            waits = [[], []]
            for turn in range(60):
                waits[turn % 2] += uvloop.run(
                    model_load.waits_ms(gateways[turn % 2].url, model_load.body(stream=stream), 100)
                )
            before, now = map(median, waits)
            yield Row(what, f"{now:.2f} ms", f"{LAST_RELEASE}'s: {before:.2f} ms", now / before < NOISE)


def measure():
    with tempfile.TemporaryDirectory() as folder, subjects.mock() as mock:
        files = subprocess.check_output(["git", "archive", LAST_RELEASE, "operator"], cwd=REPO)
        subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
        rounds = {f"{folder}/operator": [], str(REPO / "operator"): []}
        for source in rounds:
            compileall.compile_dir(source, quiet=1)
        for _ in range(ROUNDS):
            direct_ms = 1000 * median(uvloop.run(load.latencies(mock.url, CALLS)))
            for source, done in rounds.items():
                with patch.dict(os.environ, PYTHONPATH=source):
                    done.append(one_round(partial(subjects.curfew, mock.url), direct_ms))
        of_models = list(model_calls(rounds))
    before, now = map(medians, rounds.values())
    rows = []
    for key, (what, form) in FIGURES.items():
        times_worse = before[key] / now[key] if key == "rate" else now[key] / before[key]
        target = f"{LAST_RELEASE}'s: {form.format(before[key])}"
        rows.append(Row(what, form.format(now[key]), target, times_worse < NOISE))
    return rows + of_models
