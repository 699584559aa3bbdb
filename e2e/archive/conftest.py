"""The archive on a cluster. `make archive` runs these, as: python -m e2e.run local e2e/archive"""

import json
import sys

import pytest
from click.testing import CliRunner

from curfew.cli import main
from e2e.suite.conftest import (  # noqa: F401
    cluster,
    hanging,
    namespace,
    operator,
    pytest_configure,
    pytest_runtest_makereport,
    start,
    tools,
)
from tests.support.daemon import Daemon, free_port
from tests.support.polling import until
from tests.support.postgres import Postgres

CURFEW = sys.executable, "-m", "curfew"


def is_whole(document):
    return document["finished"] and not document["warnings"]


class Commands:
    """`curfew`, with the cluster's kubeconfig and some options for every command."""

    def __init__(self, kubeconfig, *options):
        self._runner, self._options = CliRunner(env={"KUBECONFIG": str(kubeconfig)}, catch_exceptions=False), options

    def run(self, *args):
        return self._runner.invoke(main, [*args, *self._options])

    def json(self, *args, holds=bool):
        """What the command prints, once that `holds`."""
        last = None

        def look():
            nonlocal last
            last = self.run(*args, "-o", "json")
            return not last.exit_code and holds(document := json.loads(last.stdout)) and document

        return until(look, lambda: f"curfew {' '.join(args)}, which says:\n{last.stdout[-3000:]}{last.stderr}")


class Archive(Daemon):
    """`curfew archive` for one namespace, outside the cluster, so that tests can kill it side by side."""

    def __init__(self, folder, kubeconfig, watched, location, *more):
        self.url, self.curfew = f"http://127.0.0.1:{free_port()}", Commands(kubeconfig, "--database", location)
        options = "--database", location, "--namespace", watched, "--listen", self.url.removeprefix("http://")
        super().__init__(folder / "archive.log", "env", f"KUBECONFIG={kubeconfig}", *CURFEW, "archive", *options, *more)

    def start(self):
        before = self.said().count("keeping the runs") if self.log.exists() else 0
        super().start()
        self.until(lambda: self.said().count("keeping the runs") > before, "the archive")

    def said(self):
        return self.log.read_text()


@pytest.fixture
def postgres(tmp_path):
    with Postgres(tmp_path, "fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def archive(request, tmp_path):
    is_file, watched = request.param == "sqlite", request.getfixturevalue("namespace")
    location = str(tmp_path / "archive.db") if is_file else request.getfixturevalue("postgres").new_database()
    with Archive(tmp_path, watched.cluster.kubeconfig, watched.name, location) as running:
        yield running
        assert running.process.poll() is None
    assert "Traceback" not in running.said()
