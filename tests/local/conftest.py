import sys

import pytest

from tests.local.runs import PRELUDE, Run
from tests.support.manifests import manifest
from tests.support.processes import kill_all
from tests.support.puppet import Puppet


@pytest.fixture
async def server():
    async with Puppet(sessions=False) as puppet:
        yield puppet


@pytest.fixture
def start(tmp_path, server):
    runs = []

    def start_run(
        script=None, *arguments, env=None, file=None, http=None, terminal=None, under=(), resumes=None, **spec
    ):
        command = ["--", sys.executable, "-S", "-u", "-c", PRELUDE + script] if script else []
        document = resumes or file or manifest(toolServers=[server.entry(http=http)], **spec)
        runs.append(
            Run(tmp_path, document, [*arguments, *command], env or {}, terminal, under, "resume" if resumes else "run")
        )
        return runs[-1]

    yield start_run
    for run in runs:
        if run.process.poll() is None:
            kill_all([*run.process.children(recursive=True), run.process])
