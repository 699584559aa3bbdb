"""What the page says, as a browser shows it."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from curfew.archive.collect.updates import Gone
from tests.archive.archives import child_ledger, said, seen, waiting
from tests.archive.ui.pages import DAY, add_run, ago, commands, held, on_one_database, part, quota, rows
from tests.reports.ledgers import CUT_WRITE, Ledger

pytestmark = pytest.mark.browser

MARKUP = "</title></style></td>\"'><img src=x onerror=alert(1)><script>alert(2)</script>"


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
    assert (live[2][2], (await commands(busy))[0]) == ("$0.00/h", "curfew stop fast -n team")

    await part(busy, "Needs attention").get_by_role("link").click()
    await expect(part(busy, "Unresolved calls")).to_contain_text("may have written #7 crm/pay")
    assert "To stop it" not in await busy.locator("main").inner_text()


async def test_a_held_run_is_first_with_the_command_that_lets_it_go_on(site, busy):
    for name, age, template, hold in (
        ("spent", 90 * DAY, None, held("TokensExhausted", MARKUP)),
        ("made", 50, "coder", held("ToolCallsExhausted")),
        ("paused", 40, None, held("HoldRequested", "curfew.dev/hold is set: wait")),
        ("frozen", 30, None, held("HoldRequested", "AgentRunQuota daily is suspended")),
    ):
        site.archive.add(seen(name, at=ago(age), phase="Running", template=template, conditions=hold))
    await busy.goto("/")
    assert await commands(part(busy, "Needs attention")) == [
        "curfew extend spent -n team --tokens 100000",
        "curfew extend made -n team --tool-calls 20 --exceed-template",
        "kubectl annotate agentrun paused -n team curfew.dev/hold- by.curfew.dev/hold-",
    ]
    await expect(busy.locator("#attention tbody tr").first).to_contain_text("Held (TokensExhausted)")
    await expect(busy.locator("#attention tbody tr").nth(3)).to_contain_text("AgentRunQuota daily is suspended")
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
    assert fullest[:6] + fullest[7:] == ["cluster / all", "Day", "$30.00", "$0.00", "$15.00", "$50.00", "3 of 10", "1"]
    assert (other[0], fullest[6] in ("3h", "2h59m")) == ("team / light", True)


async def test_filters_are_kept_in_the_url(busy):
    await busy.goto("/")
    await busy.get_by_label("Labels").fill("team=ads")
    await busy.get_by_label("State").select_option("Running")
    await busy.get_by_label("Order").select_option("Dearest")
    await busy.get_by_role("button", name="Show").click()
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
async def test_markup_in_any_name_or_message_stays_text(site):
    page, now = site.page, ago(60)
    call = {"server": MARKUP, "message": MARKUP, "recorded": {MARKUP: MARKUP}, "costUSD": 1, **CUT_WRITE}
    ledger = Ledger(MARKUP, at=now).call(MARKUP, at=now, **call).model_call(MARKUP, at=now, costUSD=1)
    cause = {"reason": MARKUP, "message": MARKUP, "report": {"achieved": True, "summary": MARKUP}}
    status = cause | {
        "warnings": [cause],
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
    await page.get_by_role("button", name="Show").click()
    await expect(page.locator("main")).to_contain_text("no time zone")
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


async def test_approvals_are_first_with_all_of_their_arguments_and_both_answers(site, busy):
    arguments = f"{MARKUP}\n{'x' * 3000}\nthe end"
    site.archive.add(seen("asker", at=ago(90 * DAY), **waiting(arguments, "b", "c", "d", "e")))
    await busy.goto("/")
    assert (await busy.locator("h2").all_inner_texts())[:2] == ["Waiting for approval", "Needs attention"]
    assert await busy.locator(".arguments").first.inner_text() == arguments
    assert (await commands(busy))[:2] == ["curfew approve asker 1 -n team", "curfew deny asker 1 -n team"]
    await busy.get_by_role("link", name="2 more calls of asker").click()
    await expect(part(busy, "Waiting for approval").locator(".command").last).to_have_text(
        "curfew deny asker 5 -n team"
    )


@on_one_database
async def test_a_resolved_write_needs_no_attention_and_its_page_keeps_what_was_seen(site, busy):
    await busy.goto("/runs/doubtful-uid")
    assert await commands(busy) == [
        f"curfew resolve doubtful 7 --{word} -n team" for word in ("applied", "not-applied")
    ]
    site.archive.add(seen("doubtful", at=ago(DAY), unresolvedCalls=[], actions=[said("NotApplied", "bo", call=7)]))
    await busy.reload()
    await expect(part(busy, "Resolved by a person")).to_contain_text("bo found that it changed nothing")
    await expect(part(busy, "Resolved by a person")).to_contain_text("the server never said how it ended")
    assert await commands(busy) == []
    await busy.goto("/")
    text = await busy.locator("main").inner_text()
    assert ("team / doubtful" in text, "Needs attention" in text, "unresolved" in text) == (True, False, False)


@on_one_database
async def test_a_run_that_is_gone_has_no_command_since_its_name_may_be_another_s(site, busy):
    site.archive.add(Gone("doubtful-uid"))
    await busy.goto("/runs/doubtful-uid")
    await expect(part(busy, "Unresolved calls")).to_contain_text("crm/pay")
    assert await commands(busy) == []


async def test_a_filter_that_no_run_has_is_named_with_those_that_exist(busy):
    for query, missed, offered in (
        ("labels=team%3Dserach", "label team=serach", "team=search"),
        ("labels=taem%3Dsearch", "label taem", "team"),
        ("labels=team%3Dsearch&namespace=tema", "namespace tema", "team"),
        ("labels=team%3Dsearch&by=label:Team", "label Team", "team"),
    ):
        await busy.goto(f"/?{query}")
        await expect(busy.locator(".warning")).to_contain_text(f"No run has the {missed}.")
        await expect(busy.locator(".warning a").first).to_have_text(offered)
        await busy.goto(await busy.locator(".warning a").first.get_attribute("href"))
        assert (await rows(busy, "Spend by"))[-1][:2] == ["Total", "$15.00"]


@on_one_database
async def test_a_bad_or_odd_filter_is_explained_and_hides_no_live_run(busy):
    for query, told in {
        "since=1m": "m stands for minutes",
        "since=someday": "is no date",
        "until=1999&since=2000": "period is empty",
        "zone=Mars": "no time zone",
        "labels=a=b=c": "no label selector",
    }.items():
        await busy.goto(f"/?{query}")
        await expect(busy.locator(".warning")).to_contain_text(told)
        assert len(await rows(busy, "Live now")) == 3


async def test_a_run_of_any_age_is_found_as_the_page_or_kubectl_names_it(site, busy):
    add_run(site.archive, "ancient", "ads", 1, age=45 * DAY)
    site.archive.add(seen("ancient-too", namespace="other", at=ago(5)))
    for text in "team / ancient", "Team/Anc", "ancient-uid":
        await busy.goto(f"/?name={text}")
        assert await busy.locator("#runs td:first-child").all_inner_texts() == ["team / ancient"]
    await busy.goto("/?name=agentrun.curfew.dev/ancient")
    await expect(busy.locator("section").first).to_contain_text("1 to 2 of 2")


@on_one_database
async def test_a_run_s_page_links_all_its_children_and_keeps_the_time_zone(site):
    site.archive.add(seen("parent"), *(seen(f"child-{number}", parent="parent") for number in range(25)))
    await site.page.goto("/?name=parent&zone=europe/berlin")
    await site.page.get_by_role("link", name="team / parent").click()
    await expect(site.page.locator("header")).to_contain_text("2030-01-01 01:00:00 CET")
    await expect(site.page.locator(".kin a")).to_have_count(25)
    await site.page.get_by_role("link", name="child-24").click()
    await expect(site.page.locator("header")).to_contain_text("child-24")
    await expect(site.page.locator("header")).to_contain_text("CET")


async def test_a_quota_shows_what_its_live_runs_have_spent_in_its_period(site, busy):
    now = datetime.now(UTC)
    times = {"fast": now + timedelta(minutes=1), "idle": now - timedelta(days=1)}
    holds = {f"{name}-uid": {"namespace": "team", "name": name, "time": time} for name, time in times.items()}
    site.present.quotas.append(quota("daily", "team", 1, 10, holds=holds))
    await busy.goto("/")
    assert (await rows(busy, "Quotas"))[0][2:6] == ["$3.00", "$2.00", "$8.00", "$50.00"]
    assert "Held" not in await part(busy, "Quotas").inner_text()
