from types import SimpleNamespace

import pytest
from playwright.async_api import async_playwright, expect

from curfew.archive.server import Present, serving
from tests.archive.archives import Archive
from tests.archive.ui.pages import CUT, DAY, add_run
from tests.support.browser import launch_options
from tests.support.waiting import PATIENCE


@pytest.fixture
async def site(location):
    """Fails the test if the page runs a script of a stranger's, breaks its own policy or loads from elsewhere."""
    expect.set_options(timeout=PATIENCE * 1000)
    present, mishaps = Present(), []

    async def tell():
        return present

    with Archive(location) as archive:
        async with async_playwright() as playwright, serving(archive, "127.0.0.1", 0, tell) as url:
            browser = await playwright.chromium.launch(**launch_options())
            page = await browser.new_page(base_url=url, permissions=["clipboard-read", "clipboard-write"])
            page.on("dialog", lambda dialog: mishaps.append(dialog.message))
            page.on("pageerror", lambda error: mishaps.append(error.message))
            page.on("console", lambda line: "Security Policy" in line.text and mishaps.append(line.text))
            page.on("request", lambda request: request.url.startswith(url) or mishaps.append(request.url))
            yield SimpleNamespace(archive=archive, page=page, present=present)
            await browser.close()
    assert mishaps == []


@pytest.fixture
def busy(site):
    add_run(site.archive, "old", "search", 6, age=2 * DAY)
    add_run(site.archive, "doubtful", "ads", 3, age=DAY, phase="Stopped", unresolvedCalls=[CUT])
    add_run(site.archive, "idle", "search", 9, age=1000, phase="Running")
    add_run(site.archive, "fast", "ads", 2, age=20, phase="Running")
    add_run(site.archive, "slow", "ads", 3, age=200, phase="Running")
    return site.page
