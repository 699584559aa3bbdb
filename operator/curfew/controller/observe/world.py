"""What this operator has seen, from its watches, its own requests and the gateways."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from curfew.api.labels import RUN_LABEL
from curfew.api.resources.status import Successor
from curfew.api.wire.state import GatewayState
from curfew.controller.facts import (
    Attempt,
    ChildFacts,
    Facts,
    ParentFacts,
    RunView,
    SuccessorFacts,
    Suspension,
    view_run,
)
from curfew.controller.observe.pod_view import PodView, Raw, vanished_pod, view_pod
from curfew.controller.pod.annotations import RUN_UID_LABEL
from curfew.controller.quotas import reservations
from curfew.controller.quotas.known import KnownQuotas
from curfew.controller.tree import relatives
from curfew.rules.quotas.count import QuotaId
from curfew.rules.run.trees import MAX_LEVELS


@dataclass(slots=True, eq=False)
class Entry:
    """One run. It outlives its run and pod for a while, so that a parent can still settle with it."""

    namespace: str
    name: str
    uid: str
    # How many runs had been seen, with this one.
    number: int = 0
    # None until the run has been seen, or looked up and found gone.
    run: RunView | None = None
    pods: dict[str, PodView] = field(default_factory=dict)
    polled: GatewayState | None = None
    polled_at: datetime | None = None
    attempt: Attempt | None = None
    pod_is_locked: bool = False
    refused_raise: tuple[int, str] | None = None
    # How many versions of quotas had been seen before the API server last answered with this run.
    read_after: int = 0
    # What it last read of its parent, and what that last read of it.
    read_of_parent: ParentFacts | None = None
    read_by_parent: ChildFacts | None = None

    @property
    def pod(self) -> PodView | None:
        run = self.run
        if run is None:
            return None
        if run.status.pod_uid:
            return self.pods.get(run.status.pod_uid)
        # An unrecorded pod never ran, so another may take its place.
        named = [pod for pod in self.pods.values() if pod.name == run.pod_name and (run.gone or not pod.gone)]
        return max(named, key=lambda pod: (pod.node is not None, pod.version), default=None)

    @property
    def held_for(self) -> QuotaId | None:
        pod = self.pod
        return pod.notes.hold_copy.suspended_by if pod and pod.notes.hold_copy and not pod.is_over else None

    @property
    def is_known(self) -> bool:
        """False while something is missing that a watch may merely not have brought yet."""
        return self.run is not None and (self.pod is not None or not self.run.status.pod_uid)

    @property
    def has_ended(self) -> bool:
        return self.run is not None and self.run.is_over and self.is_known

    @property
    def is_gone(self) -> bool:
        return self.run is not None and self.run.gone and all(pod.gone for pod in self.pods.values())


class World:
    def __init__(self, wake: Callable[[Entry], None] = lambda entry: None, *, names_are_vouched: bool = False) -> None:
        """`wake` is given each run whose facts may have changed, and must lead to a `look` at it."""
        self._wake, self._names_are_vouched = wake, names_are_vouched
        self.runs_seen = 0
        self.quotas = KnownQuotas(self.enqueue)
        self.entries: dict[str, Entry] = {}
        self._by_name: dict[tuple[str, str], Entry] = {}
        # By the namespace and name that their parentRef gives.
        self._children: defaultdict[tuple[str, str], set[Entry]] = defaultdict(set)

    def entry(self, namespace: str, name: str, uid: str) -> Entry:
        if uid not in self.entries:
            self.runs_seen += 1
            self.entries[uid] = Entry(namespace, name, uid, self.runs_seen)
        return self.entries[uid]

    def enqueue(self, uid: str) -> None:
        if entry := self.entries.get(uid):
            self._wake(entry)

    def run_seen(self, raw: Raw, *, gone: bool = False) -> Entry:
        metadata = raw["metadata"]
        entry = self.entry(metadata["namespace"], metadata["name"], metadata["uid"])
        # The answer to a write overtakes the watch, which then brings older versions.
        is_newer = entry.run and int(metadata["resourceVersion"]) > entry.run.version and not entry.run.gone
        if entry.run is None or is_newer or (gone and entry.run.missing_since):
            run = entry.run = view_run(raw, names_are_vouched=self._names_are_vouched)
            entry.namespace, entry.name = run.namespace, run.name
            namesake = self._by_name.get((run.namespace, run.name))
            if namesake is None or namesake.run is None or namesake.run.version < run.version:
                self._by_name[run.namespace, run.name] = entry
            if run.parent_name:
                self._children[run.namespace, run.parent_name].add(entry)
        elif not gone:
            return entry
        entry.run.gone |= gone
        self.quotas.run_seen(entry.run)
        self._wake(entry)
        return entry

    def run_read(self, entry: Entry, found: Raw | None, now: datetime) -> None:
        """Take what a live read of the run's name has found."""
        if found and self.run_seen(found) is entry:
            return
        entry.run = entry.run or RunView(namespace=entry.namespace, name=entry.name, uid=entry.uid, created=now)
        if not entry.run.gone:
            entry.run.gone, entry.run.missing_since = True, now
        self.quotas.run_seen(entry.run)
        self._wake(entry)

    def pod_seen(self, raw: Raw, now: datetime, *, gone: bool = False) -> Entry | None:
        """A pod also leaves the watch when its label is taken off, and is then as good as gone."""
        metadata = raw["metadata"]
        labels = metadata.get("labels", {})
        if not (labels.get(RUN_LABEL) and labels.get(RUN_UID_LABEL)):
            return None
        entry = self.entry(metadata["namespace"], labels[RUN_LABEL], labels[RUN_UID_LABEL])
        if entry.namespace != metadata["namespace"]:
            return None
        pod = entry.pods.get(metadata["uid"])
        if pod is None or int(metadata["resourceVersion"]) > pod.version:
            gone |= bool(pod and pod.gone)
            pod = entry.pods[metadata["uid"]] = view_pod(raw, now, pod)
            self._wake(entry)
        elif gone:
            self._wake(entry)
        pod.gone |= gone
        pod.seen_at = now
        return entry

    def pods_missing(self, entry: Entry, uids: set[str], now: datetime) -> None:
        assert entry.run
        for uid in uids:
            pod = entry.pods.setdefault(uid, vanished_pod(entry.run.pod_name, uid, now))
            if not pod.gone:
                pod.gone = pod.vanished = True
        self._wake(entry)

    def forget(self, entry: Entry) -> None:
        del self.entries[entry.uid]
        self.quotas.note(entry.uid, None)
        self.quotas.note_hold(entry.uid, None)
        if self._by_name.get((entry.namespace, entry.name)) is entry:
            del self._by_name[entry.namespace, entry.name]
        if entry.run and entry.run.parent_name:
            siblings = self._children[entry.namespace, entry.run.parent_name]
            siblings.discard(entry)
            if not siblings:
                del self._children[entry.namespace, entry.run.parent_name]

    def _parent(self, entry: Entry) -> Entry | None:
        """The run that the pod, the status or the controller has pinned, and before that whichever run has the name."""
        run, pod = entry.run, entry.pod
        planned = pod and pod.limits and pod.limits.parent
        if planned:
            return self.entry(entry.namespace, planned.name, planned.uid)
        if run is None or run.parent_name is None:
            return None
        if uid := run.status.parent_uid or run.owner_uid:
            return self.entry(entry.namespace, run.parent_name, uid)
        return self._named(entry.namespace, run.parent_name)

    def unknown_relatives(self, entry: Entry) -> list[Entry]:
        """The entries that must be read live before a step is decided for this one."""
        if not entry.is_known:
            return [entry]
        needed = (self._living_parent(entry), *self._claimants(entry), *self._sub_agents(entry).values())
        return list(dict.fromkeys(one for one in needed if one and not one.is_known))

    def facts(self, entry: Entry, now: datetime) -> Facts:
        own = _own_facts(entry)
        own = replace(own, quotas=self.quotas.of(own.run), suspension=self._suspension(entry))
        if (named := own.run.status.resumed_by) and not named.uid:
            own = replace(own, successor=self._successor_facts(entry.namespace, named.name))
        children = self._claimants(entry)
        children += (
            child
            for child in self._naming(entry)
            if child.is_known and not child.has_ended and self._parent(child) is entry
        )
        if not (children or own.run.parent_name or own.templates):
            return own
        sub_agents = self._sub_agents(entry)
        read = {one: relatives.as_child(_own_facts(one), now) for one in {*children, *sub_agents.values()}}
        return replace(
            own,
            parent=self._parent_facts(entry),
            children={child.uid: read[child] for child in children},
            sub_agents={number: read[child] for number, child in sub_agents.items()},
        )

    def look(self, entry: Entry, now: datetime) -> Facts:
        """The run's facts. It also wakes its parent, its children and the quotas, if what they read of it changed."""
        facts = self.facts(entry, now)
        entry.read_of_parent = facts.parent
        for uid, read in facts.children.items():
            self.entries[uid].read_by_parent = read

        if (parent := self._parent(entry)) and parent.run:
            before, entry.read_by_parent = entry.read_by_parent, relatives.as_child(_own_facts(entry), now)
            if entry.read_by_parent != before:
                self._wake(parent)
        for child in self._naming(entry):
            if self._parent_facts(child) != child.read_of_parent:
                self._wake(child)
        earlier = self._named(entry.namespace, facts.run.resumes) if facts.run.resumes else None
        if earlier and earlier.run and earlier.run.status.resumed_by == Successor(name=entry.name):
            self._wake(earlier)
        self.quotas.note(entry.uid, None if facts.run.parent_name else reservations.for_quotas(facts))
        self.quotas.note_hold(entry.uid, entry.held_for)
        return facts

    def _naming(self, entry: Entry) -> Iterable[Entry]:
        """The runs whose parentRef has this one's name."""
        return self._children.get((entry.namespace, entry.name), ())

    def _successor_facts(self, namespace: str, name: str) -> SuccessorFacts | None:
        if not ((entry := self._named(namespace, name)) and entry.run):
            return None
        return SuccessorFacts(uid=entry.uid, is_settled=bool(entry.run.status.chain or entry.run.status.phase.is_final))

    def _parent_facts(self, entry: Entry) -> ParentFacts | None:
        if not (entry.run and (parent := self._living_parent(entry)) and parent.is_known):
            return None
        lineage = () if entry.pod else self._lineage(entry)
        return relatives.as_parent(_own_facts(parent), entry.run, lineage, self._suspension(entry))

    def _suspension(self, entry: Entry) -> Suspension:
        if entry.has_ended:
            return Suspension()
        root = entry
        for _ in range(MAX_LEVELS):
            if not (parent := self._parent(root)):
                break
            root = parent
        ids = self.quotas.ids_of(root.run) if root.run else ()
        return self.quotas.suspension([*ids, held_for] if (held_for := entry.held_for) else ids)

    def _living_parent(self, entry: Entry) -> Entry | None:
        """The parent, as long as it matters to the run."""
        run = entry.run
        matters = run and not run.gone and (not run.status.phase.is_final or (run.request and run.expiry))
        return self._parent(entry) if matters else None

    def _claimants(self, entry: Entry) -> list[Entry]:
        pod = entry.pod
        names = pod.notes.children.names if pod and pod.notes.children and not entry.is_gone else {}
        return [self.entry(entry.namespace, name, uid) for uid, name in names.items()]

    def _sub_agents(self, entry: Entry) -> dict[int, Entry]:
        """By request, for those that have no answer yet."""
        if not (entry.polled and entry.polled.sub_agents and entry.pod) or entry.has_ended:
            return {}
        statuses = entry.pod.notes.sub_agents.statuses if entry.pod.notes.sub_agents else {}
        named = {
            number: self.entry(entry.namespace, known.name, known.uid)
            for number, known in statuses.items()
            if known.name and known.uid and not known.answer
        }
        unnamed = entry.polled.sub_agents.keys() - statuses.keys()
        for child in self._naming(entry) if unnamed else ():
            if child.run and child.run.request in unnamed and child.run.owner_uid == entry.uid:
                named[child.run.request] = child
        return named

    def _named(self, namespace: str, name: str) -> Entry | None:
        entry = self._by_name.get((namespace, name))
        return entry if entry and entry.run and not entry.run.gone else None

    def _lineage(self, entry: Entry) -> list[str]:
        names: list[str] = []
        above: Entry | None = entry
        while above and above.run and above.run.parent_name and len(names) < MAX_LEVELS:
            names.append(above.run.parent_name)
            above = self._named(entry.namespace, above.run.parent_name)
        return names


def _own_facts(entry: Entry) -> Facts:
    assert entry.run
    pod, name = entry.pod, entry.run.pod_name
    strays = (one for one in entry.pods.values() if one is not pod and one.name == name and one.is_gated)
    is_polled = pod and entry.polled and entry.polled.pod_uid == pod.uid
    return Facts(
        run=entry.run,
        pod=pod,
        stray=next((one for one in strays if not one.is_over), None) if entry.run.status.pod_uid else None,
        polled=entry.polled if is_polled else None,
        polled_at=entry.polled_at,
        attempt=entry.attempt,
        pod_is_locked=entry.pod_is_locked,
        refused_raise=entry.refused_raise,
    )
