"""Fills the page, and reads it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.archive.archives import seen
from tests.reports.ledgers import CUT_WRITE, START, Ledger

on_one_database = pytest.mark.parametrize("location", ["sqlite"], indirect=True)

DAY = 86_400
CUT = {"call": 7, "server": "crm", "method": "tools/call", "tool": "pay", **CUT_WRITE}


def ago(seconds):
    """As `Ledger` counts time."""
    return (datetime.now(UTC) - START).total_seconds() - seconds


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


def held(reason, message="spent"):
    return [{"type": "Held", "status": "True", "reason": reason, "message": message, "lastTransitionTime": START}]


async def commands(place):
    return await place.locator(".command").all_inner_texts()
