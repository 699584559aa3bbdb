"""Keeps the counts of a user's quotas in one file, by the controller's rules. Each run takes its turn, under a lock.

A run reserves in all of its quotas with one write. Any later turn swaps that for what the run's record says it spent,
so a run that is killed leaves nothing undone.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from curfew.api.resources.quota import ClusterQuotaSpec, QuotaStatus, Spending
from curfew.api.resources.status import RunStatus
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.files import replace_file
from curfew.local import linux
from curfew.local.preparation import Prepared
from curfew.local.records.store import Store
from curfew.rules.quotas.admission import admit_next, reach, take_more
from curfew.rules.quotas.count import Balance, Quota, QuotaId, WaitingRun
from curfew.rules.run.conclusion import is_confirmed
from curfew.rules.spec.limits import Rejection


class _KeptQuota(BaseModel):
    # As the last run that it selected had it.
    spec: ClusterQuotaSpec
    generation: int = 1
    status: QuotaStatus = QuotaStatus()


class _Waiter(BaseModel):
    created: datetime
    name: str
    quotas: list[str]
    budget: Spending


class _Counts(BaseModel):
    # By kind and name.
    quotas: dict[str, _KeptQuota] = {}
    # By run UID.
    waiting: dict[str, _Waiter] = {}


class QuotaAccount:
    """One run's dealings with its quotas. Each method raises Rejection."""

    def __init__(self, store: Store, prepared: Prepared) -> None:
        self._store, self._plan, self._created = store, prepared.plan, prepared.run.metadata.creation_timestamp
        self._specs = {one.name: ClusterQuotaSpec.model_validate(one.spec.as_json()) for one in prepared.quotas}

    def admit(self) -> str | None:
        """Reserves the run's budget, or says why it must wait."""
        if not self._specs:
            return None
        if name := next((name for name, spec in self._specs.items() if spec.suspend), None):
            raise Rejection(
                f"{name} is suspended, so no run starts. Without a cluster that holds no live run: use curfew stop"
            )
        plan, uid = self._plan, self._plan.run_uid
        with _turn(self._store, self._specs) as (counts, balances):
            assert self._created
            budget = Spending.model_validate(plan.ceilings.by_name())
            counts.waiting[uid] = _Waiter(created=self._created, name=plan.run, quotas=[*self._specs], budget=budget)
            # On copies, since older runs only keep their room here. They reserve it in their own turns.
            trial = {_identity(name): _copy(balance) for name, balance in balances.items()}
            lines = defaultdict(list)
            for run in sorted(_waiting_run(*pair) for pair in counts.waiting.items()):
                if not any(reach(trial[one].quota).overrun(Amount.of(run.budget)) for one in run.quotas):
                    lines[run.quotas].append(run)
            refusal = admit_next(trial, (), map(iter, lines.values())).get(uid)
            if not refusal and not any(uid in balance.reservations for balance in trial.values()):
                lacks = (f"{name}: {lack}" for name in self._specs if (lack := balances[name].lack(plan.ceilings)))
                return next(lacks, f"{' and '.join(self._specs)}, behind older runs")
            del counts.waiting[uid]
            for name in () if refusal else self._specs:
                balances[name].reserve(WaitingRun(self._created, plan.namespace, plan.run, uid, (), plan.ceilings))
        if refusal:
            raise Rejection(refusal)
        return None

    def enlarge(self, ceilings: Ceilings) -> None:
        if self._specs:
            with _turn(self._store, self._specs) as (_, balances):
                uid = self._plan.run_uid
                refusal = take_more(balances.values(), uid, ceilings, _status(self._store, uid).spent)
            if refusal:
                raise Rejection(refusal)


@contextmanager
def _turn(store: Store, specs: dict[str, ClusterQuotaSpec]) -> Iterator[tuple[_Counts, dict[str, Balance]]]:
    file = store.root / "quotas.json"
    with linux.locked(file.with_suffix(".lock")):
        counts = _read(store)
        before = counts.model_dump(mode="json", exclude_none=True)
        for name, spec in specs.items():
            if (kept := counts.quotas.setdefault(name, _KeptQuota(spec=spec))).spec != spec:
                kept.spec, kept.generation = spec, kept.generation + 1
        balances = _settled(store, counts)
        yield counts, balances
        _take_over(counts, balances)
        if (after := counts.model_dump(mode="json", exclude_none=True)) != before:
            replace_file(file, after, is_durable=True)


def correct(store: Store, kind: str, name: str, really_spent: Amount) -> tuple[QuotaStatus, QuotaStatus]:
    """A quota's status before and after. Raises Rejection."""
    if (key := f"{kind} {name}") not in _read(store).quotas:
        raise Rejection(f"no local run has been counted by the {key}")
    with _turn(store, {}) as (_, balances):
        before = balances[key].status(0)
        balances[key].correct(really_spent)
        return before, balances[key].status(0)


def quota_objects(store: Store) -> list[dict[str, Any]]:
    """The quotas as they stand now, and as a cluster would list them. Raises Rejection."""
    counts = _read(store)
    _take_over(counts, _settled(store, counts))
    return [
        {
            "metadata": {"namespace": "local", "name": _identity(name).name},
            "spec": kept.spec.as_json(),
            "status": kept.status.as_json(),
        }
        for name, kept in counts.quotas.items()
    ]


def _read(store: Store) -> _Counts:
    file = store.root / "quotas.json"
    try:
        return _Counts.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return _Counts()
    except ValidationError as error:
        raise Rejection(f"{file} is damaged; delete it, and the quotas count from nothing") from error


def _settled(store: Store, counts: _Counts) -> dict[str, Balance]:
    live, now = {record.uid for record in store.settle().unfinished()}, datetime.now(UTC)
    counts.waiting = {uid: waiter for uid, waiter in counts.waiting.items() if uid in live}
    balances = {}
    for name, kept in counts.quotas.items():
        balance = balances[name] = Balance(
            Quota(_identity(name), 0, kept.generation, kept.spec, None, kept.status), now
        )
        for uid in kept.status.holds.keys() - live:
            status = _status(store, uid)
            # All that was reserved, unless less is proven.
            paid = status.spent if is_confirmed(status) else status.spent.assuming(Amount.of(kept.status.holds[uid]))
            balance.settle(uid, paid, paid - status.spent)
        balance.begin_periods(unstarted=())
    return balances


def _status(store: Store, uid: str) -> RunStatus:
    run = records[0].read() if (records := store.find(uid)) else None
    return RunStatus.of(run or {})


def _take_over(counts: _Counts, balances: dict[str, Balance]) -> None:
    for name, balance in balances.items():
        counts.quotas[name].status = balance.status(sum(name in one.quotas for one in counts.waiting.values()))


def _copy(balance: Balance) -> Balance:
    quota = balance.quota
    return Balance(Quota(quota.id, 0, quota.generation, quota.spec, None, balance.status(0)), datetime.now(UTC))


def _identity(name: str) -> QuotaId:
    kind, _, name = name.partition(" ")
    return QuotaId(kind, "", name, "")


def _waiting_run(uid: str, waiter: _Waiter) -> WaitingRun:
    quotas = tuple(sorted(map(_identity, waiter.quotas)))
    return WaitingRun(waiter.created, "", waiter.name, uid, quotas, Ceilings.of(waiter.budget))
