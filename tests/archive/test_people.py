"""What the archive keeps of people: who made a run, calls that wait for them, and their word on a write."""

import json
from datetime import UTC, datetime
from itertools import permutations

import pytest
from sqlalchemy import select

from curfew.archive.collect.updates import Gone
from curfew.archive.local_runs import LocalArchive
from curfew.archive.schema import RunRow, Status
from curfew.local.records.record import RunRecord
from curfew.local.records.store import Store
from tests.archive.archives import curfew, said, seen, waiting
from tests.archive.ui.pages import CUT
from tests.reports.ledgers import START, Ledger


def stored(archive, column):
    with archive.reading() as session:
        return session.scalars(select(column)).all()


def made_by(user, name, cost, after=None, disrupted=False, **fields):
    if after:
        previous = {"name": after, "uid": f"{after}-uid", "ending": "", "usage": {}, "budget": {}}
        previous |= {"deadline": START} if disrupted else {}
        fields["chain"] = {"first": "first", "firstUID": "first-uid", "previous": previous}
    return seen(name, cost=cost, actions=[said("Created", user)], **fields)


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_usage_by_user_counts_children_and_runs_after_a_disruption_for_the_person(archive, step):
    runs = [
        made_by("ada", "first", 1),
        made_by("operator", "second", 2, after="first", disrupted=True),
        made_by("operator", "third", 12, after="second", disrupted=True),
        made_by("operator", "child", 8, parent="third"),
        made_by("bo", "resumed", 16, after="third"),
        made_by(None, "unsigned", 32),
        made_by("operator", "orphan", 64, parent="unseen"),
    ]
    for run in runs[::step]:
        archive.add(run)
    assert archive.costs("user") == {"ada": 15, "bo": 16, "(no name)": 96}
    archive.add(*runs)
    assert archive.costs("namespace,user") == {"team/ada": 15, "team/bo": 16, "team/(no name)": 96}


@pytest.mark.parametrize(
    "ending",
    [
        seen(**waiting("a secret") | {"actions": [said("Denied", "bo", id="1-id")]}),
        seen(**waiting("a secret") | {"phase": "Failed"}),
        seen(phase="Running"),
        Gone("research-uid"),
    ],
    ids=["answered", "ended", "timed out", "deleted"],
)
def test_arguments_are_kept_only_while_their_call_waits(archive, ending):
    archive.add(seen(**waiting("a secret")))
    assert ("a secret" in stored(archive, Status.body)[0], stored(archive, RunRow.waiting_calls)) == (True, [1])
    archive.add(ending)
    assert ("a secret" in stored(archive, Status.body)[0], stored(archive, RunRow.waiting_calls)) == (False, [0])


def test_arguments_of_a_run_that_is_seen_and_gone_at_once_are_not_kept(archive):
    archive.add(seen(**waiting("a secret")), Gone("research-uid"))
    assert "a secret" not in stored(archive, Status.body)[0]


def test_a_resolved_write_is_not_counted_whether_the_word_or_the_ledger_comes_first(archive):
    other = CUT | {"call": 8}
    for number, order in enumerate(permutations(range(2))):
        status = seen(f"run-{number}", unresolvedCalls=[other], actions=[said("Applied", "bo", call=7)])
        for index in order:
            archive.add((status, Ledger(f"run-{number}").end(unresolvedCalls=[CUT, other]))[index])
    assert stored(archive, RunRow.unresolved_writes) == [1, 1]


def test_a_local_run_s_write_that_is_resolved_after_it_was_read_is_counted_no_longer(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (store := Store.of_the_user()).make()
    record = RunRecord.of(store.root, datetime.now(UTC), "research-uid", "research")
    record.folder.mkdir()
    record.ledger.write_text(str(Ledger().end(unresolvedCalls=[CUT])))
    metadata = {"namespace": "team", "name": "research", "uid": record.uid, "creationTimestamp": START.isoformat()}
    record.write({"metadata": metadata, "spec": {}, "status": {"phase": "Stopped", "unresolvedCalls": [CUT]}})
    with LocalArchive(store) as archive:
        assert stored(archive, RunRow.unresolved_writes) == [1]
        assert curfew("resolve", "research", 7, "--applied", "--local").exit_code == 0
        archive.catch_up()
        assert stored(archive, RunRow.unresolved_writes) == [0]
    assert json.loads(curfew("timeline", "research", "--local", "-o", "json").stdout)["unresolvedCalls"] == []
