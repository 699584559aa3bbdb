"""Keeps the counts of a user's quotas in one file, by the controller's rules. Each run takes its turn, under a lock.

A run reserves in all of its quotas with one write. Any later turn swaps that for what the run's record says it spent,
so a run that is killed leaves nothing undone.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from curfew.api.resources.quota import ClusterQuotaSpec, QuotaStatus, Spending
from curfew.api.resources.status import RunStatus
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.files import replace_file
from curfew.local import linux
from curfew.local.preparation import Prepared
from curfew.local.records.record import RunRecord
from curfew.local.records.store import Store
from curfew.rules.quotas.count import Balance, Quota, QuotaId, WaitingRun, admit_next, take_more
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
        plan, uid = self._plan, self._plan.run_uid
        with self._turn() as (counts, balances):
            assert self._created
            budget = Spending.model_validate(plan.ceilings.by_name())
            counts.waiting[uid] = _Waiter(created=self._created, name=plan.run, quotas=[*self._specs], budget=budget)
            lines = defaultdict(list)
            for run in sorted(_waiting_run(*pair) for pair in counts.waiting.items()):
                lines[run.quotas].append(run)
            # On copies, since older runs only keep their room here. They reserve it in their own turns.
            trial = {_identity(name): _copy(balance) for name, balance in balances.items()}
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
            with self._turn() as (_, balances):
                refusal = take_more(balances.values(), self._plan.run_uid, ceilings)
            if refusal:
                raise Rejection(refusal)

    @contextmanager
    def _turn(self) -> Iterator[tuple[_Counts, dict[str, Balance]]]:
        file = self._store.root / "quotas.json"
        with linux.locked(file.with_suffix(".lock")):
            counts = _read(self._store)
            before = counts.model_dump(mode="json", exclude_none=True)
            for name, spec in self._specs.items():
                if (kept := counts.quotas.setdefault(name, _KeptQuota(spec=spec))).spec != spec:
                    kept.spec, kept.generation = spec, kept.generation + 1
            balances = _settled(self._store, counts)
            yield counts, balances
            _take_over(counts, balances)
            if (after := counts.model_dump(mode="json", exclude_none=True)) != before:
                replace_file(file, after, is_durable=True)


def quota_objects(store: Store) -> list[dict[str, object]]:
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
            balance.settle(uid, _paid(store.find(uid), Amount.of(kept.status.holds[uid])))
        balance.begin_periods(unstarted=())
    return balances


def _paid(records: list[RunRecord], reserved: Amount) -> Amount:
    """All that was reserved, unless less is proven."""
    run = records[0].read() if records else None
    status = RunStatus.model_validate(run["status"] if run else {})
    return status.spent if is_confirmed(status) else status.spent.assuming(reserved)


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
