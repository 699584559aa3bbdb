"""The page in use: left open, gone back to, by keyboard alone, and on a phone."""

import pytest
from playwright.async_api import expect

from tests.archive.archives import seen, waiting
from tests.archive.ui.pages import add_run, ago, held, on_one_database, part, rows

pytestmark = [pytest.mark.browser, on_one_database]

PHONE = {"width": 360, "height": 700}


async def refreshed(page, expected):
    """Runs the page's clock until a refresh has shown that. Its timer is set only once the last refresh is done."""
    for _ in range(300):
        await page.clock.run_for(10_000)
        if await expected.count():
            return
        await page.wait_for_timeout(100)
    pytest.fail(f"no refresh showed {expected}")


async def test_an_open_page_keeps_up_and_keeps_the_focus_the_selection_and_the_scrolling(site, busy):
    site.archive.add(seen("long" * 15, at=ago(5), phase="Running", conditions=held("ToolCallsExhausted")))
    await busy.set_viewport_size({"width": 880, "height": 500})
    await busy.clock.install()
    await busy.goto("/")
    await busy.get_by_label("Namespace").fill("half typed")
    await busy.get_by_label("Copy curfew stop slow").focus()
    await busy.get_by_text("curfew stop slow").evaluate("code => getSelection().selectAllChildren(code)")
    scroller = busy.locator("#live .scroll")
    assert await scroller.evaluate("table => (table.scrollLeft = 30, table.scrollLeft)") == 30

    # Sections come before the row in use, and that overtakes another.
    add_run(site.archive, "newcomer", "ads", 0, age=5, phase="Running")
    site.archive.add(seen("asker", at=ago(5), **waiting("{}")), seen("fast", at=ago(9000), phase="Running"))
    site.present.troubles.append("cannot watch pods")
    await refreshed(busy, busy.locator("#live").get_by_role("link", name="newcomer"))

    await expect(busy.locator("main .warning")).to_have_text("Cannot watch pods")
    assert [row[0] for row in await rows(busy, "Live now")][:2] == ["team / slow", "team / fast"]
    await expect(busy.get_by_label("Copy curfew stop slow")).to_be_focused()
    assert await busy.evaluate("getSelection().toString()") == "curfew stop slow -n team"
    assert await scroller.evaluate("table => table.scrollLeft") == 30
    assert await busy.get_by_label("Namespace").input_value() == "half typed"
    shown = await busy.locator("h2, a, .command").all_inner_texts()
    await busy.reload()
    assert await busy.locator("h2, a, .command").all_inner_texts() == shown


async def test_a_button_in_focus_never_comes_to_copy_the_answer_to_another_call(site, busy):
    site.archive.add(seen("asker", at=ago(5), **(status := waiting("first", "second"))))
    await busy.clock.install()
    await busy.goto("/")
    await busy.get_by_label("Copy curfew approve asker 1").focus()
    rest = {"pendingApprovals": status["pendingApprovals"][1:], "pendingApprovalCount": 1}
    site.archive.add(seen("asker", at=ago(5), **status | rest))
    await refreshed(busy, busy.locator("#approvals").filter(has_not_text="first"))
    await expect(busy.get_by_label("Copy curfew approve asker 2")).not_to_be_focused()


async def test_a_scrolled_page_announces_in_sight_that_it_is_out_of_date(busy):
    await busy.set_viewport_size(PHONE)
    await busy.clock.install()
    await busy.goto("/")
    await busy.locator("#runs .pages").scroll_into_view_if_needed()
    await expect(busy.locator("nav")).not_to_be_in_viewport()
    await expect(busy.locator("#stale")).to_be_hidden()
    await busy.context.set_offline(True)
    await refreshed(busy, alert := busy.get_by_role("alert").filter(has_text="The archive does not answer"))
    await expect(alert).to_be_in_viewport(ratio=1)
    await busy.context.set_offline(False)
    await refreshed(busy, busy.locator("#stale:empty"))


async def test_after_back_the_form_agrees_with_the_figures_which_name_their_filter(busy):
    await busy.goto("/")
    for team in "search", "ads":
        await busy.get_by_label("Labels").fill(f"team={team}")
        await busy.keyboard.press("Enter")
        await busy.wait_for_url(f"**labels=team%3D{team}**")
    await busy.go_back()
    await expect(part(busy, "Spend by")).to_contain_text("Runs with team=search. From ")
    await expect(busy.get_by_label("Labels")).to_have_value("team=search")
    assert (await rows(busy, "Spend by"))[-1][:2] == ["Total", "$15.00"]
    await expect(busy.locator("section").filter(has_not_text="Runs with team=search")).to_have_count(0)


async def test_the_keyboard_alone_filters_opens_a_run_and_copies_its_command(busy):
    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(40):
            await busy.keyboard.press("Tab")
            if await target.evaluate("one => one === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {target}")

    await busy.set_viewport_size(PHONE)
    await busy.goto("/")
    await tab_to(busy.get_by_text("Filters", exact=True))
    await busy.keyboard.press("Enter")
    await tab_to(busy.locator("input[name=name]"))
    await busy.keyboard.type("slow\n")
    await busy.wait_for_url("**name=slow**")
    await tab_to(busy.locator("#runs a"))
    await busy.keyboard.press("Enter")
    await busy.wait_for_url("**/runs/slow-uid")
    await tab_to(busy.get_by_label("Copy curfew stop"))
    await busy.keyboard.press("Space")
    await expect(busy.get_by_role("status")).to_contain_text("Copied")
    assert await busy.evaluate("navigator.clipboard.readText()") == "curfew stop slow -n team"


async def test_on_a_phone_an_approval_is_on_the_first_screen_and_no_cost_or_command_is_off_its_side(site, busy):
    site.archive.add(seen("asker" * 12, at=ago(5), **waiting("x" * 200)))
    site.archive.add(seen("spent" * 12, at=ago(5), phase="Running", template="t", conditions=held("CostExhausted")))
    await busy.set_viewport_size(PHONE)
    await busy.goto("/")
    await expect(busy.get_by_label("Copy curfew deny")).to_be_in_viewport(ratio=1)
    for path in "/", f"/runs/{'asker' * 12}-uid", "/runs/doubtful-uid":
        await busy.goto(path)
        parts = busy.locator(".command, .copy, .arguments, td[data-title=Cost]")
        boxes = await parts.evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
        assert boxes and all(box["width"] and box["right"] <= PHONE["width"] for box in boxes)
