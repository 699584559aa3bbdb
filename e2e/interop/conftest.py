import os
from contextlib import ExitStack

import pytest

from e2e.interop import toolchains
from e2e.interop.peers import Workspace
from tests.conftest import start_gateway as start_gateway
from tests.support.programs import REPO

COMPATIBILITY = REPO / "docs/compatibility.md"
NO_TELEMETRY = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def pytest_addoption(parser):
    parser.addoption("--update-docs", action="store_true", help="write what is measured into docs/compatibility.md")
    parser.addoption("--long", action="store_true", help="also run the tests that are too slow for every change")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes up to ten minutes, and runs only with --long")


def pytest_collection_modifyitems(config, items):
    """One test may start a dozen large programs, which takes minutes on a busy machine."""
    for item in items:
        item.add_marker(pytest.mark.timeout(600))
        if item.get_closest_marker("long") and not config.option.long:
            item.add_marker(pytest.mark.skip(reason="is slow: pass --long"))


def pytest_collection_finish(session):
    """Here, so that no test's time limit covers a download."""
    if not session.config.option.collectonly:
        toolchains.node_modules()
        toolchains.coding_agents()
        toolchains.tmux()
        for environment in toolchains.PYTHON_PACKAGES:
            toolchains.python(environment)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    os.environ.update(NO_TELEMETRY)
    with ExitStack() as stack:
        yield Workspace(tmp_path_factory.mktemp("workspace"), stack)


@pytest.fixture
async def start_client(workspace):
    started = []

    async def start(client):
        started.append(driver := await workspace.start(client))
        return driver

    yield start
    for driver in started:
        await driver.close()


@pytest.fixture
def check_table(request):
    """`check_table(name, rows)` fails unless the table marked with that name in the docs holds those rows."""

    def check(name, rows):
        heads = list(rows[0])
        lines = [heads, ["---"] * len(heads), *(row.values() for row in rows)]
        measured = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
        before, marker, rest = COMPATIBILITY.read_text().partition(f"<!-- measured: {name} -->\n\n")
        documented, gap, after = rest.partition("\n\n")
        assert marker, f"{COMPATIBILITY.name} has no table marked {name}"
        if request.config.option.update_docs:
            COMPATIBILITY.write_text(before + marker + measured + gap + after)
        else:
            assert measured == documented, "the docs are stale, or this broke: see `pytest e2e/interop --update-docs`"

    return check
