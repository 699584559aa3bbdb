"""What `curfew` costs on a laptop, as whole commands."""

import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from subprocess import PIPE
from uuid import uuid4

import psutil

from curfew.local.records.record import RunRecord
from curfew.local.records.store import Store
from e2e.bench.table import Row
from tests.support.manifests import BARE_ENV, CURFEW, own_folders

ROUNDS = 7
PAST_RUNS = 10_000
LIST_TARGET = 0.5


def seconds_of(arguments, env):
    began = time.perf_counter()
    subprocess.run([*CURFEW, *arguments], env=env, check=True, capture_output=True)
    return time.perf_counter() - began


def starting(env):
    seconds = median(seconds_of(["run", "--", "true"], env) for _ in range(ROUNDS))
    yield Row("`curfew run -- true`", f"{seconds:.2f} s", "1 s", seconds < 1)
    agent = ["sh", "-c", "echo; read line"]
    with psutil.Popen([*CURFEW, "run", "--", *agent], env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE) as run:
        run.stdout.readline()
        size = sum(one.memory_full_info().pss for one in (run, *run.children(recursive=True))) / 2**20
    yield Row("The same: the memory of all its processes", f"{size:.0f} MiB", "120 MiB", size < 120)


def copy_the_run(store):
    first, *_ = store.records()
    run, now = first.read(), datetime.now(UTC)
    for minutes in range(1, PAST_RUNS):
        run["metadata"]["uid"] = uid = str(uuid4())
        record = RunRecord.of(store.root, now - timedelta(minutes=minutes), uid, first.name)
        record.folder.mkdir()
        record.write(run)


def listing(folder, env):
    copy_the_run(Store(folder / "state/curfew"))
    for options in [], ["--all"]:
        seconds = median(seconds_of(["list", "--local", *options], env) for _ in range(ROUNDS))
        what = f"`{' '.join(['curfew list', *options])}` with {PAST_RUNS:,} past runs"
        target = () if options else (f"{LIST_TARGET} s", seconds < LIST_TARGET)
        yield Row(what, f"{seconds:.2f} s", *target)


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = BARE_ENV | own_folders(folder) | {"HOME": name}
        return [*starting(env), *listing(folder, env)]
