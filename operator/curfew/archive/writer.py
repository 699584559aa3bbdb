"""Stores updates. Storing anything again changes nothing, so whoever is in doubt sends it again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from operator import add

from sqlalchemy import delete, not_, or_, select, update
from sqlalchemy.orm import Session, aliased

from curfew.api.codes import ActionKind, Kind, Phase, Reason, SideEffect
from curfew.api.resources.status import RunStatus, UnresolvedCall
from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import encode
from curfew.api.wire.ledger import CallEnded, Record, RunEnded, RunStarted
from curfew.api.wire.state import CutCall
from curfew.archive import bulk
from curfew.archive.collect.updates import Adopted, Count, Gone, Read, Sighting, Update
from curfew.archive.database import Database
from curfew.archive.schema import (
    Accounts,
    Charge,
    Label,
    LineRow,
    QuotaCount,
    RunQuota,
    RunRow,
    Status,
    quarter_of,
    to_columns,
)
from curfew.reports.wording import shown
from curfew.rules.run.actions import resolutions
from curfew.rules.run.conclusion import HELD, final_phase
from curfew.rules.run.spending import spent_on
from curfew.rules.run.trees import sub_agent_of

# A database takes only so many parameters in a statement.
MAX_BATCH = 2000
DELETED, ENDED = "Deleted", "Ended"

_RUNS_PRUNED_AT_ONCE = 100
_NOTHING = Amount()
_NONE_WAITS = {"pending_approvals": None, "pending_approval_count": None}


def store(database: Database, updates: Sequence[Update]) -> int:
    """In one transaction. Returns how many lines were new."""
    with database.writing() as session:
        return _Batch(session).store(updates)


def store_counts(database: Database, counts: Iterable[Count]) -> None:
    rows = [
        {
            "since": int(count.of_period.since.timestamp()),
            "namespace": count.namespace,
            "name": count.name,
            "period": count.of_period.period.value,
            "until": int(count.of_period.resets_at.timestamp()),
            "cost_usd": to_columns(Amount.of(count.of_period.spent))["cost_usd"],
            "assumed_cost_usd": to_columns(Amount.of(count.of_period.assumed))["cost_usd"],
        }
        for count in counts
    ]
    with database.writing() as session:
        bulk.merge(session, QuotaCount, rows, lambda stored, given: given)


def runs_in_cluster(database: Database, namespace: str | None) -> dict[str, bool]:
    """By UID, whether its log has been read."""
    query = select(RunRow.uid, RunRow.is_read).where(
        RunRow.is_in_cluster, *([RunRow.namespace == namespace] if namespace else [])
    )
    with database.reading() as session:
        return dict(session.execute(query).all())


def prune(database: Database, before: datetime) -> int:
    """Drops the lines of a few runs that ended before then, and returns how many runs. Call it until that is 0."""
    is_due = not_(RunRow.is_live), not_(RunRow.is_pruned), RunRow.last_time < before.timestamp()
    with database.writing() as session:
        ids = session.scalars(select(RunRow.id).where(*is_due).limit(_RUNS_PRUNED_AT_ONCE)).all()
        session.execute(delete(LineRow).where(LineRow.run_id.in_(ids)))
        session.execute(update(RunRow).where(RunRow.id.in_(ids)).values(is_pruned=True))
    return len(ids)


class _Batch:
    def __init__(self, session: Session) -> None:
        self._session, self._is_among = session, partial(bulk.is_among, session)
        session.autoflush = False
        self._runs: dict[str, RunRow] = {}
        self._accounts: dict[str, Accounts] = {}
        # What is to be added, by quarter, run, server, model and tool.
        self._charges: defaultdict[tuple[int, int, str, str, str], Amount] = defaultdict(Amount)
        self._statuses: dict[int, str] = {}
        self._labels: dict[int, dict[str, str]] = {}
        self._quotas: list[dict[str, object]] = []

    def store(self, updates: Sequence[Update]) -> int:
        uids = [shown(item.run_uid) for item in updates]
        self._find_runs(uids, updates)
        records = []
        for uid, item in zip(uids, updates, strict=True):
            match item, self._runs.get(uid):
                case Sighting() as sighting, RunRow() as run:
                    self._note_sighting(run, sighting)
                case Gone(), RunRow() as run:
                    self._note_gone(run)
                case Read(), RunRow() as run:
                    run.is_read = True
                case Adopted(_, namespace, name), RunRow() as run:
                    self._quotas.append({"run_id": run.id, "namespace": namespace, "name": name})
                # A pruned run no longer knows which lines it has counted.
                case _, RunRow(is_pruned=False) as run if not isinstance(item, Sighting | Gone | Read | Adopted):
                    records.append((run, item))
        fresh = self._insert_lines(records)
        for run, record in fresh:
            self._note_line(run, record)
        self._balance(self._families())
        self._save()
        if self._statuses:
            self._pass_on_creators()
        return len(fresh)

    def _find_runs(self, uids: list[str], updates: Sequence[Update]) -> None:
        stored = self._session.scalars(select(RunRow).where(self._is_among(RunRow.uid, set(uids))))
        self._runs = {run.uid: run for run in stored}
        for uid, item in zip(uids, updates, strict=True):
            if uid not in self._runs and not isinstance(item, Gone | Read | Adopted):
                time = item.time.timestamp()
                run = RunRow(
                    uid=uid, namespace=shown(item.namespace), name=shown(item.run), created=time, last_time=time
                )
                self._session.add(self._runs.setdefault(uid, run))
        self._session.flush()
        for run in self._runs.values():
            run.root_id = run.root_id or run.id

    def _accounts_of(self, run: RunRow) -> Accounts:
        return self._accounts.get(run.uid) or self._accounts.setdefault(run.uid, run.accounts)

    def _note_sighting(self, run: RunRow, sighting: Sighting) -> None:
        status, accounts = _with_only_waiting_calls(sighting.status), self._accounts_of(run)
        # As under a quota, a run cannot move its spending to another team by changing its labels.
        if not run.has_status or run.phase == Phase.PENDING:
            self._labels[run.id] = sighting.labels
        for quota in status.quotas or ():
            namespace = run.namespace if quota.kind == "AgentRunQuota" else ""
            self._quotas.append({"run_id": run.id, "namespace": namespace, "name": quota.name})
        self._statuses[run.id] = encode(status.as_json()).decode()
        run.template, run.parent_uid = sighting.template, status.parent_uid
        run.chain_uid = status.chain.first_uid if status.chain and status.chain.previous else None
        previous = status.chain and status.chain.previous
        run.disrupted_uid = previous.uid if previous and previous.deadline else None
        creator = next((one.by for one in status.actions or () if one.action is ActionKind.CREATED), None)
        run.creator = shown(creator) if creator and not (run.parent_uid or run.disrupted_uid) else ""
        run.waiting_calls = status.pending_approval_count or 0
        run.created = sighting.time.timestamp()
        run.started = status.start_time.timestamp() if status.start_time else None
        run.last_time = max(run.last_time, (status.completion_time or sighting.time).timestamp())
        run.phase, run.reason = status.phase.value, shown(status.reason or "")
        run.has_status, run.is_in_cluster, run.is_live = True, True, not status.phase.is_final
        run.hold = shown(held.reason) if (held := status.true_condition(HELD)) else ""
        if status.budget and status.budget.cost_usd is not None:
            run.cost_limit_usd = float(status.budget.cost_usd)
        accounts.resolved = list(resolutions(status.actions))
        cut_writes = _writes(status.unresolved_calls or ()) if accounts.cut_writes is None else accounts.cut_writes
        run.unresolved_writes = len(set(cut_writes) - set(accounts.resolved))
        accounts.reported = accounts.reported.at_least(status.spent)

    def _note_gone(self, run: RunRow) -> None:
        run.phase, run.reason = (DELETED, "") if run.is_live else (run.phase, run.reason)
        run.is_in_cluster = run.is_live = False
        if run.waiting_calls:
            body = self._statuses.get(run.id) or self._session.get_one(Status, run.id).body
            status = RunStatus.model_validate_json(body).model_copy(update=_NONE_WAITS)
            self._statuses[run.id], run.waiting_calls = encode(status.as_json()).decode(), 0

    def _pass_on_creators(self) -> None:
        """To the runs that follow disruptions, in whatever order they were seen."""
        self._session.flush()
        earlier = aliased(RunRow)
        creator = select(earlier.creator).where(earlier.uid == RunRow.disrupted_uid).scalar_subquery()
        lacks_it = RunRow.disrupted_uid > "", RunRow.creator == "", creator != ""
        while self._session.connection().execute(update(RunRow).where(*lacks_it).values(creator=creator)).rowcount:
            pass

    def _insert_lines(self, records: list[tuple[RunRow, Record]]) -> list[tuple[RunRow, Record]]:
        """Returns those that the archive did not have."""
        by_key = {(run.id, record.seq): (run, record) for run, record in records}
        doubtful = defaultdict(list)
        for run, record in records:
            if record.seq <= run.last_seq:
                doubtful[run.id].append(record.seq)
        for run_id, seqs in doubtful.items():
            stored = select(LineRow.seq).where(LineRow.run_id == run_id, self._is_among(LineRow.seq, seqs))
            for seq in self._session.scalars(stored):
                del by_key[run_id, seq]
        rows = [
            {
                "run_id": run_id,
                "seq": seq,
                "time": record.time.timestamp(),
                "cost_usd": float(record.cost_usd or 0) if isinstance(record, CallEnded) else 0.0,
                "body": encode(record).decode(),
            }
            for (run_id, seq), (_, record) in by_key.items()
        ]
        bulk.add_new(self._session, LineRow, rows)
        return list(by_key.values())

    def _note_line(self, run: RunRow, record: Record) -> None:
        time, accounts = record.time.timestamp(), self._accounts_of(run)
        run.line_count += 1
        run.last_seq, run.last_time = max(run.last_seq, record.seq), max(run.last_time, time)
        match record:
            case CallEnded() if (spent := spent_on(record)) != _NOTHING:
                name = shown(record.tool or record.model or record.method, 200)
                model, tool = (name, "") if record.kind is Kind.MODEL else ("", name)
                self._charges[quarter_of(time), run.id, shown(record.server, 200), model, tool] += spent
                accounts.itemised += spent
            case RunEnded():
                run.has_final_report = True
                accounts.cut_writes = _writes(record.unresolved_calls)
                run.unresolved_writes = len(set(accounts.cut_writes) - set(accounts.resolved))
                accounts.final_report = _NOTHING + (record.usage or _NOTHING)
                if record.children_usage:
                    accounts.reported = accounts.reported.at_least(accounts.final_report + record.children_usage)
        accounts.sub_agents += isinstance(record, CallEnded) and bool(sub_agent_of(record))
        if not run.has_status:
            run.created = min(run.created, time)
            _stand_in_for_status(run, record)

    def _families(self) -> list[RunRow]:
        """The runs of this batch, with every run that shares a tree with one. A child may come before its parent."""
        runs = self._runs.values()
        parents = {run.parent_uid for run in runs} - {None}
        is_next_of_kin = or_(self._is_among(RunRow.uid, parents), self._is_among(RunRow.parent_uid, self._runs))
        roots = {run.root_id for run in runs} | set(self._session.scalars(select(RunRow.root_id).where(is_next_of_kin)))
        others = select(RunRow).where(
            self._is_among(RunRow.root_id, roots), not_(self._is_among(RunRow.uid, self._runs))
        )
        return [*runs, *self._session.scalars(others)]

    def _balance(self, runs: list[RunRow]) -> None:
        uids, children = {run.uid for run in runs}, defaultdict(list)
        for run in runs:
            children[run.parent_uid].append(run)
        done: set[str] = set()
        # Roots come first. Any that are then left are each other's parents, which only a made-up ledger can say.
        for root in sorted(runs, key=lambda run: (run.parent_uid in uids, run.id)):
            if root.uid in done:
                continue
            tree = [root]
            for run in tree:
                done.add(run.uid)
                tree += (child for child in children[run.uid] if child.uid not in done)
            below: defaultdict[str | None, Amount] = defaultdict(Amount)
            for run in reversed(tree):
                run.root_id = root.id
                run.lacks_children = not run.has_status and self._accounts_of(run).sub_agents > len(children[run.uid])
                below[run.parent_uid] += self._settle(run, below[run.uid], int(root.started or root.created))

    def _settle(self, run: RunRow, below: Amount, booked: int) -> Amount:
        """Returns what the run and its descendants spent. What only its status knows is booked as its own."""
        accounts = self._accounts_of(run)
        own = accounts.itemised.at_least(accounts.final_report).at_least(accounts.reported - below)
        rest = own - accounts.itemised
        self._charges[quarter_of(run.booked), run.id, "", "", ""] -= accounts.rest
        self._charges[quarter_of(booked), run.id, "", "", ""] += rest
        run.booked, accounts.rest, accounts.total = booked, rest, own + below
        for name, amount in to_columns(own).items():
            setattr(run, name, amount)
        run.total_cost_usd, run.accounts_json = float(accounts.total.cost_usd), encode(accounts).decode()
        return accounts.total

    def _save(self) -> None:
        statuses = [{"run_id": run_id, "body": body} for run_id, body in self._statuses.items()]
        bulk.merge(self._session, Status, statuses, lambda stored, given: given)
        if self._labels:
            self._session.connection().execute(delete(Label).where(self._is_among(Label.run_id, self._labels)))
        labels = [
            {"run_id": run_id, "key": key, "value": value}
            for run_id, labels in self._labels.items()
            for key, value in labels.items()
        ]
        bulk.add_new(self._session, Label, labels)
        bulk.add_new(self._session, RunQuota, self._quotas)
        charges = [
            {"quarter": quarter, "run_id": run_id, "server": server, "model": model, "tool": tool, **to_columns(spent)}
            for (quarter, run_id, server, model, tool), spent in self._charges.items()
            if spent != _NOTHING
        ]
        bulk.merge(self._session, Charge, charges, add)


def _stand_in_for_status(run: RunRow, record: Record) -> None:
    """An imported ledger is all that is known of its run."""
    if isinstance(record, RunStarted):
        run.parent_uid = shown(record.parent.uid) if record.parent else None
        run.chain_uid = shown(record.chain.uid) if record.chain else None
        if record.budget and record.budget.cost_usd is not None:
            run.cost_limit_usd = float(record.budget.cost_usd)
    elif isinstance(record, RunEnded):
        is_known = record.reason != Reason.RUN_ENDED
        run.phase, run.reason = (final_phase(record.reason).value, shown(record.reason)) if is_known else (ENDED, "")


def _with_only_waiting_calls(status: RunStatus) -> RunStatus:
    """A call's arguments are kept only while a person can answer it."""
    listed, answered = status.pending_approvals or [], {one.id for one in status.actions or ()}
    if not listed:
        return status
    if not status.phase.is_under_way:
        return status.model_copy(update=_NONE_WAITS)
    waiting = [one for one in listed if one.id not in answered]
    count = len(waiting) + max((status.pending_approval_count or 0) - len(listed), 0)
    return status.model_copy(update={"pending_approvals": waiting, "pending_approval_count": count})


def _writes(calls: Iterable[CutCall | UnresolvedCall]) -> list[int]:
    return [one.call for one in calls if one.side_effect != SideEffect.NONE]
