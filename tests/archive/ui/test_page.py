"""The page, as a browser shows it."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from playwright.async_api import async_playwright, expect

from curfew.archive.server import Present, serving
from tests.archive.archives import Archive, child_ledger, seen
from tests.reports.ledgers import CUT_WRITE, START, Ledger
from tests.support.programs import cache_lock
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.browser
on_one_database = pytest.mark.parametrize("location", ["sqlite"], indirect=True)

MARKUP = "</title></style></td>\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
DAY = 86_400


def ago(seconds):
    """As `Ledger` counts time."""
    return (datetime.now(UTC) - START).total_seconds() - seconds


@pytest.fixture(scope="session")
def chromium():
    with cache_lock("chromium"):
        if not shutil.which("chromium") and os.geteuid() == 0 and shutil.which("apt-get"):
            subprocess.run(["apt-get", "update"], check=True)
            packages = "chromium", "fonts-dejavu-core"
            subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", *packages], check=True)
    return shutil.which("chromium") or pytest.fail("These tests need `chromium` on the PATH.")


@pytest.fixture
async def site(chromium, location):
    """Fails the test if the page runs a script of a stranger's, breaks its own policy or loads from elsewhere."""
    expect.set_options(timeout=PATIENCE * 1000)
    flags = [*(f"--{flag}" for flag in QUIET.split()), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    present, mishaps = Present(), []

    async def tell():
        return present

    with Archive(location) as archive:
        async with async_playwright() as playwright, serving(archive, "127.0.0.1", 0, tell) as url:
            browser = await playwright.chromium.launch(
                executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0
            )
            page = await browser.new_page(base_url=url)
            page.on("dialog", lambda dialog: mishaps.append(dialog.message))
            page.on("pageerror", lambda error: mishaps.append(error.message))
            page.on("console", lambda line: "Security Policy" in line.text and mishaps.append(line.text))
            page.on("request", lambda request: request.url.startswith(url) or mishaps.append(request.url))
            yield SimpleNamespace(archive=archive, page=page, present=present)
            await browser.close()
    assert mishaps == []


def add_run(archive, name, team, cost, age, phase="Succeeded", **status):
    ledger = Ledger(name, at=ago(age), budget={"costUSD": 10}).model_call(at=ago(age), costUSD=cost)
    ledger = ledger if phase == "Running" else ledger.end(at=ago(age - 2), **status)
    archive.add(ledger, seen(name, at=ago(age), labels={"team": team}, phase=phase, cost=cost, **status))


def quota(name, namespace, spent, held, **status):
    now = datetime.now(UTC)
    count = {"period": "Day", "since": now, "resetsAt": now + timedelta(hours=3)}
    count |= {"spent": {"costUSD": spent}, "held": {"costUSD": held}}
    return {
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {"maxRunning": 10, "limits": [{"period": "Day", "costUSD": 50}]},
        "status": {"running": 3, "queued": 1, "limits": [count], **status},
    }


def part(page, title):
    return page.locator("section", has=page.locator("h2", has_text=title))


async def rows(page, title):
    return [
        list(map(str.strip, text.split("\t"))) for text in await part(page, title).locator("tbody tr").all_inner_texts()
    ]


@pytest.fixture
def busy(site):
    cut = {"call": 7, "server": "crm", "method": "tools/call", "tool": "pay", **CUT_WRITE}
    add_run(site.archive, "old", "search", 6, age=2 * DAY)
    add_run(site.archive, "doubtful", "ads", 3, age=DAY, phase="Stopped", unresolvedCalls=[cut])
    add_run(site.archive, "idle", "search", 9, age=1000, phase="Running")
    add_run(site.archive, "fast", "ads", 2, age=20, phase="Running")
    add_run(site.archive, "slow", "ads", 3, age=200, phase="Running")
    return site.page


@on_one_database
async def test_an_empty_archive_says_what_to_expect(site):
    await site.page.goto("/")
    await expect(site.page.locator("main")).to_contain_text("No runs yet")


async def test_what_needs_a_person_is_first_and_live_runs_go_by_their_rate(busy):
    await busy.goto("/")
    assert (await busy.locator("h2").all_inner_texts())[0] == "Needs attention"
    assert [row[:2] for row in await rows(busy, "Needs attention")] == [["team / doubtful", "1 unresolved write"]]
    live = await rows(busy, "Live now")
    assert [row[0] for row in live] == ["team / fast", "team / slow", "team / idle"]
    assert (live[2][2], live[0][-1]) == ("$0.00/h", "kubectl annotate agentrun fast -n team curfew.dev/stop=on-call")

    await part(busy, "Needs attention").get_by_role("link").click()
    await expect(part(busy, "Unresolved calls")).to_contain_text("may have written#7 crm/pay")
    assert "To stop it" not in await busy.locator("main").inner_text()


async def test_a_held_run_is_first_with_the_command_that_lets_it_go_on(site, busy):
    for name, reason, age in ("spent", "TokensExhausted", 90 * DAY), ("paused", "HoldRequested", 5):
        held = {"type": "Held", "status": "True", "reason": reason, "message": MARKUP}
        conditions = [held | {"lastTransitionTime": START}]
        site.archive.add(seen(name, at=ago(age), phase="Running", conditions=conditions))
    await busy.goto("/")
    assert [(row[1], row[3]) for row in await rows(busy, "Needs attention")][:2] == [
        ("Held (TokensExhausted)", "curfew extend spent -n team --tokens 100000"),
        ("Held (HoldRequested)", "kubectl annotate agentrun paused -n team curfew.dev/hold-"),
    ]
    await part(busy, "Needs attention").get_by_role("link").first.click()
    await expect(busy.locator("main")).to_contain_text(f"Held: {MARKUP}. To let it go on: curfew extend spent")


async def test_the_chart_is_to_scale_and_its_table_adds_up(busy):
    await busy.goto("/")
    assert [row[:2] for row in await rows(busy, "Spend by day and team")] == [
        ["search", "$15.00"],
        ["ads", "$8.00"],
        ["Total", "$23.00"],
    ]
    six, three = [await busy.locator(f'.columns i[title*="{text}"]').first.bounding_box() for text in ("$6", "ads")]
    assert six["x"] < three["x"]
    assert six["height"] == pytest.approx(2 * three["height"], abs=1) != 0


@on_one_database
async def test_quotas_are_shown_fullest_first(site, busy):
    site.present.quotas += quota("light", "team", 1, 0), quota("all", None, 30, 15), quota("theirs", "other", 50, 0)
    await busy.goto("/?namespace=team")
    fullest, other = await rows(busy, "Quotas")
    assert fullest[:5] + fullest[6:] == ["cluster / all", "Day", "$30.00", "$15.00", "$50.00", "3 of 10", "1"]
    assert (other[0], fullest[5] in ("3h", "2h59m")) == ("team / light", True)


async def test_filters_are_kept_in_the_url(busy):
    await busy.goto("/")
    await busy.get_by_label("Labels").fill("team=ads")
    await busy.get_by_label("State").select_option("Running")
    await busy.get_by_label("Order").select_option("Dearest")
    await busy.get_by_role("button").click()
    await busy.wait_for_url("**labels=team%3Dads**")
    await busy.goto(busy.url)
    assert await busy.get_by_label("State").input_value() == "Running"
    assert [row[0] for row in await rows(busy, "Live now")] == ["team / fast", "team / slow"]
    assert await busy.locator("#runs td:first-child").all_inner_texts() == ["team / slow", "team / fast"]


async def test_the_list_is_paged_with_its_filters(site):
    site.archive.add(*(seen(f"{'ab'[number % 2]}-{number}", at=ago(number)) for number in range(120)))
    await site.page.goto("/?name=b-")
    await site.page.get_by_role("link", name="Next").click()
    await expect(site.page.locator("#runs")).to_contain_text("51 to 60 of 60")
    await expect(site.page.locator("#runs td").first).to_have_text("team / b-101")


@on_one_database
async def test_an_open_page_keeps_up_and_says_when_it_cannot(site, busy):
    await busy.clock.install()
    await busy.goto("/")
    await busy.get_by_label("Namespace").fill("half typed")
    add_run(site.archive, "newcomer", "ads", 1, age=5, phase="Running")
    site.present.troubles.append("cannot watch pods")
    await busy.clock.run_for(11_000)
    await expect(part(busy, "Live now")).to_contain_text("newcomer")
    await expect(busy.locator("main .warning")).to_have_text("Cannot watch pods")
    await expect(busy.locator("#stale")).to_be_hidden()
    assert await busy.get_by_label("Namespace").input_value() == "half typed"

    await busy.context.set_offline(True)
    await busy.clock.run_for(11_000)
    await expect(busy.locator("#stale")).to_be_visible()


@on_one_database
async def test_markup_in_any_name_or_message_stays_text(site):
    page, now = site.page, ago(60)
    call = {"server": MARKUP, "message": MARKUP, "recorded": {MARKUP: MARKUP}, "costUSD": 1, **CUT_WRITE}
    ledger = Ledger(MARKUP, at=now).call(MARKUP, at=now, **call).model_call(MARKUP, at=now, costUSD=1)
    said = {"reason": MARKUP, "message": MARKUP, "report": {"achieved": True, "summary": MARKUP}}
    status = said | {
        "warnings": [said],
        "output": MARKUP,
        "phase": "Running",
        "labels": {"team": MARKUP},
        "template": MARKUP,
    }
    site.archive.add(seen(MARKUP, at=now, namespace=MARKUP, **status), ledger, child_ledger(f"x{MARKUP}", MARKUP, now))
    site.present.troubles.append(MARKUP)
    site.present.quotas += quota(MARKUP, MARKUP, 1, 2), quota("faulty", "team", 0, 0, problem=MARKUP)

    async def assert_is_text(least):
        assert (await page.locator("main").text_content()).count(MARKUP) >= least
        assert await page.locator("img, body script").count() == 0

    for by in "label:team", "namespace", "model", "tool", "template":
        await page.goto(f"/?by={by}")
        await expect(part(page, "Spend by")).to_contain_text(MARKUP)
        await assert_is_text(12)
    await part(page, "Live now").get_by_role("link").click()
    await expect(page.locator("h1")).to_have_text(f"{MARKUP} / {MARKUP}")
    await expect(page.locator(".answer")).to_have_text(MARKUP)
    await assert_is_text(13)

    await page.goto("/")
    for field in await page.locator("input").all():
        await field.fill(MARKUP)
    await page.get_by_role("button").click()
    await expect(page.locator("main .warning")).to_contain_text("no time zone")
    assert {await field.input_value() for field in await page.locator("input").all()} == {MARKUP}
    await assert_is_text(1)


@pytest.mark.parametrize("width", [360, 1280])
@on_one_database
async def test_no_page_is_wider_than_its_window_and_no_badge_wraps(busy, width):
    await busy.set_viewport_size({"width": width, "height": 800})
    for path in "/", "/runs/doubtful-uid", "/runs/fast-uid":
        await busy.goto(path)
        assert await busy.evaluate("document.documentElement.scrollWidth") <= width
        heights = await busy.locator(".badge").evaluate_all("badges => badges.map(one => one.offsetHeight)")
        assert max(heights) < 30
