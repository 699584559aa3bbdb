"""Joins the records: for each call, what its agent, its server and the ledger say of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from math import inf

from curfew.api.labels import GATEWAY_CONTAINER
from e2e.chaos import outages, stories
from e2e.chaos.jobs import Visit
from e2e.chaos.stage import Act, Diary, Stage
from e2e.chaos.stories import Fate, Limits, Story
from e2e.clusters.api import Object
from e2e.clusters.workloads import condition, json_lines, matching

SERVER_FAULTS = {
    "hang": "a server hangs",
    "trickle": "a server trickles",
    "flood": "a server floods",
    "reset": "a server resets the connection",
    "ignore": "a server ignores cancellation",
    "error": "a model's stream has an error",
    "truncate": "a model's stream ends early",
    "stubborn": "a command ignores SIGTERM",
    "expire": "a proxy times out after a write",
    "redirect": "a server redirects after a write",
}
AGENT_STALLS = "an agent stops reading"
PORT_BLOCKED = "a state port is blocked"
OVERLAPS = {manner: f"commands {manner}" for manner in stories.OVERLAPS}
CUTS = {server: f"a call is cut: {server}" for server in (*stories.MCP, "shell", *stories.ENDPOINTS)}
FAULTS = (*outages.OUTAGES, *Fate, *SERVER_FAULTS.values(), AGENT_STALLS, PORT_BLOCKED, *CUTS.values())
FAULTS += tuple(OVERLAPS.values())


def when(line: Object) -> float:
    return datetime.fromisoformat(line["time"]).timestamp()


def microdollars(dollars: float) -> int:
    return round(dollars * 10**6)


@dataclass
class Call:
    name: str
    server: str
    tool: str
    manner: str
    sent: float
    notes: list[Object] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    lines: list[Object] = field(default_factory=list)
    sub_agent: Story | None = None

    @property
    def is_model(self) -> bool:
        return self.server in stories.ENDPOINTS

    @property
    def timeout(self) -> float:
        if self.sub_agent:
            return self.sub_agent.call_timeout
        if self.server == "shell":
            return stories.SHELL_TIMEOUT
        return stories.MODEL_TIMEOUT if self.is_model else stories.TIMEOUTS.get(self.tool, stories.TIMEOUTS["answer"])

    @property
    def idle_timeout(self) -> float:
        if self.server == "shell":
            return stories.SHELL_IDLE_TIMEOUT
        return inf if self.is_model else stories.IDLE_TIMEOUTS.get(self.tool, inf)

    @property
    def is_paid(self) -> bool:
        return self.tool != "read"

    @property
    def visit(self) -> Visit | None:
        return self.visits[0] if self.visits else None

    @property
    def ending(self) -> Object | None:
        return next(iter(matching(self.lines, event="call.ended")), None)

    @property
    def lingers(self) -> bool:
        """Whether it reached a server that would not end it soon by itself."""
        return bool(self.visits) and self.tool in ("hang", "hold", "trickle", "flood", "chatter", "stubborn")

    @property
    def told(self) -> float:
        """A model whose cap was lowered may be done before it can be told."""
        return self.visit.told or (self.is_model and self.visit.answered) or inf

    def noted(self, event: str) -> float:
        return min((note["time"] for note in matching(self.notes, event=event)), default=inf)


@dataclass
class Run:
    diary: Diary
    notes: list[Object]
    visits: list[Visit]
    ledger: list[Object]
    archived: Limits | None = None

    @property
    def name(self) -> str:
        return self.diary.story.name

    @cached_property
    def last_alive(self) -> float:
        return max((note["time"] for note in self.notes), default=-inf)

    @cached_property
    def has_last_word(self) -> bool:
        return bool(matching(self.ledger, event="run.ended"))

    @property
    def confirmed_usage(self) -> Limits | None:
        """What its status says that it spent, if that is its gateway's final report and counts no descendants."""
        status = self.diary.status
        if not self.visits or self.diary.story.children or condition(status, "TeardownConfirmed") != "True":
            return None
        return Limits(status["usage"]["toolCalls"], status["usage"]["tokens"], microdollars(status["usage"]["costUSD"]))

    def acts(self, *what: str) -> list[Act]:
        return [act for act in self.diary.acts if act.what in what]

    @cached_property
    def calls(self) -> list[Call]:
        calls = {
            note["call"]: Call(note["call"], note["server"], note["tool"], note["manner"], note["time"])
            for note in matching(self.notes, event="sent")
        }
        for story in self.diary.story.sub_agents:
            if call := calls.get(f"{self.name}.{story.name}"):
                call.sub_agent = story
        for note in self.notes:
            if "call" in note:
                calls[note["call"]].notes.append(note)
        for visit in self.visits:
            calls[visit.call].visits.append(visit)
        for line in self.ledger:
            if call := calls.get(line.get("requestId") or line.get("model", "").rpartition("_")[2]):
                call.lines.append(line)
        return list(calls.values())


@dataclass
class Evidence:
    runs: dict[str, Run]
    outages: list[Act]

    def calls(self) -> Iterator[tuple[Run, Call]]:
        return ((run, call) for run in self.runs.values() for call in run.calls)

    def delegations(self) -> Iterator[tuple[Call, Run]]:
        """Each call of a sub-agent, and that one's run, which may never have been made."""
        return ((call, self.runs[call.sub_agent.name]) for _, call in self.calls() if call.sub_agent)

    def call_for(self, run: Run) -> Call | None:
        parent = self.runs.get(run.diary.story.parent)
        return next((call for call in parent.calls if call.tool == run.name), None) if parent else None

    def ancestors(self, run: Run) -> Iterator[Run]:
        while run.diary.story.parent:
            yield (run := self.runs[run.diary.story.parent])

    def deadline(self, run: Run) -> float:
        return min(one.diary.created + one.diary.story.timeout for one in (run, *self.ancestors(run)))

    def wrap_up(self, run: Run) -> float:
        """When it begins."""
        return self.deadline(run) - run.diary.story.wrap_up if run.diary.story.wrap_up else inf

    def after(self, moment: float, seconds: float) -> float:
        """When the cluster has had so many seconds since `moment` with both an operator and an API server."""
        for outage in self.outages:
            if outage.what in outages.STANDSTILLS and outage.ended > moment and outage.began < moment + seconds:
                seconds -= max(0, outage.began - moment)
                moment = outage.ended
        return moment + seconds


def gather(stage: Stage) -> Evidence:
    visits, ledgers = defaultdict(list), defaultdict(list)
    for visit in list(stage.servers.visits):
        visits[visit.call.partition(".")[0]].append(visit)
    for log in sorted(stage.records.glob(f"*.{GATEWAY_CONTAINER}.*.log")):
        for line in json_lines(log.read_text()):
            # A restarted gateway prints again what it cannot be sure was printed.
            if line not in ledgers[line["run"]]:
                ledgers[line["run"]].append(line)
    runs, archived = {}, stage.archive.totals()
    for name, diary in stage.diaries.items():
        record = stage.stem(diary.story).with_suffix(".agent")
        notes = json_lines(record.read_text()) if record.exists() else []
        runs[name] = Run(diary, notes, visits[name], ledgers[diary.run_name], archived.get(diary.run_name))
    return Evidence(runs, stage.outages)


def fired(evidence: Evidence) -> Counter[str]:
    counts = Counter(outage.what for outage in evidence.outages)
    for run in evidence.runs.values():
        counts.update(act.what for act in run.diary.acts)
        counts.update(SERVER_FAULTS[visit.tool] for visit in run.visits if visit.tool in SERVER_FAULTS)
        counts[AGENT_STALLS] += sum(call.manner == "stall" for call in run.calls if call.visit)
        counts.update(CUTS[call.server] for call in run.calls if call.lingers and call.visit.told)
        counts.update(OVERLAPS[call.manner] for call in run.calls if call.visit and call.manner in OVERLAPS)
        counts[PORT_BLOCKED] += bool(run.visits) and run.diary.story.is_walled
        counts[Fate.WRAP_UP] += any(visit.tool == "tidy" for visit in run.visits)
        counts[Fate.DEADLINE] += bool(run.visits) and run.last_alive > evidence.deadline(run) - 1
        counts[Fate.FOLLOW_PARENT] += bool(run.visits) and run.diary.status.get("reason") == "ParentEnded"
    for call, run in evidence.delegations():
        timed_out = matching(call.notes, outcome="TimedOut", reason="TotalTimeout")
        counts[Fate.OUTLAST_CALL] += bool(run.diary.created and timed_out)
    return counts


def unfired(evidence: Evidence) -> set[str]:
    counts = fired(evidence)
    return {fault for fault in FAULTS if not counts[fault]}
