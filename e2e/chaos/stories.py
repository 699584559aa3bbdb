"""What a seed stands for: runs and trees, the calls that each agent makes, and how each run is to end."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from tests.support.model_agent import PATHS

GRACE = 3
# Seconds. `hold` is in flight until its run ends, and `tidy` is allowed during the wrap-up.
TIMEOUTS = {"answer": 10, "fail": 10, "reset": 10, "hang": 8, "trickle": 2, "flood": 2, "ignore": 1, "hold": 600}
# These write, and then a proxy answers with that status. The agent sends them again.
PROXY_STATUSES = {"expire": 408, "redirect": 303}
TIMEOUTS |= dict.fromkeys([*PROXY_STATUSES, "tidy"], 10)
IDLE_TIMEOUTS = {"hang": 1.5, "trickle": 1.5}
NON_IDEMPOTENT = ("expire", "ignore")
MODEL_TIMEOUT = 3
SHELL_TIMEOUT, SHELL_IDLE_TIMEOUT = 600, 3
OVERLAPS = ("meet a twin", "meet a job")
# Every run has the first two. `shell` stands for the agent's own tools, and each endpoint for a way to ask a model.
STREAMING = ("sessions", "stateless")
MCP = (*STREAMING, "stdio", "tasks")
ENDPOINTS = tuple(PATHS)
MODELS = "models"
# The server whose tools are sub-agents, and the timeout of one that is to be cut by its call's clock.
TEAM, TEAM_TIMEOUT = "team", 12
FEE_MICRODOLLARS, TOKEN_MICRODOLLARS = 1000, 10


class Fate(StrEnum):
    STOP = "stop a run"
    STOP_POD = "stop a run through its pod"
    STOP_EARLY = "stop a run as it starts"
    DEADLINE = "outlast the deadline"
    WRAP_UP = "work into the wrap-up"
    SPEND = "spend the whole budget"
    HOLD = "hold a run and raise its budget"
    EXTEND = "extend a run that its budget holds"
    LOWER = "lower a run's budget"
    EXIT = "exit with calls in flight"
    KILL_AGENT = "kill an agent"
    KILL_GATEWAY = "kill a gateway"
    DELETE_POD = "delete a pod"
    FORCE_DELETE_POD = "force-delete a pod"
    DELETE_RUN = "delete a run"
    LOSE_NODE = "lose a node"
    STALL_LOG = "stall a log's reader"
    FOLLOW_PARENT = "end a parent"
    SPEND_UNWATCHED = "spend with the operator down"
    CANCEL_CALL = "cancel a sub-agent's call"
    OUTLAST_CALL = "outlast a sub-agent's call"
    DELEGATE_UNWATCHED = "kill the operator as it makes sub-agents"


class Limits(NamedTuple):
    tool_calls: int
    tokens: int
    microdollars: int

    def times(self, factor: float) -> "Limits":
        return Limits(*(int(limit * factor) for limit in self))

    def plus(self, other: "Limits") -> "Limits":
        return Limits(*map(sum, zip(self, other, strict=True)))

    def is_within(self, other: "Limits") -> bool:
        return all(mine <= theirs for mine, theirs in zip(self, other, strict=True))


USUAL_LIMITS = Limits(30, 6000, 90_000)


@dataclass
class Errand:
    """One call. Its manner is the agent's: wait, cancel, hang up, stall, retry, double, or ask for more time.

    A command may meet a twin or a job: the same command, which the agent tries to start just before it.
    """

    server: str
    tool: str
    manner: str = "wait"
    delay: float = 0


@dataclass
class Story:
    name: str
    fate: Fate
    # The fate comes so many seconds after the agent is under way; with None, once all its errands are done.
    patience: float | None
    errands: list[Errand]
    servers: tuple[str, ...] = STREAMING
    timeout: int = 300
    wrap_up: int = 0
    limits: Limits = USUAL_LIMITS
    spends_on: str = "sessions"
    ignores_sigterm: bool = False
    exit_code: int = 0
    has_stdio_container: bool = False
    # Whether the operator cannot reach its gateway's state port.
    is_walled: bool = False
    # Whether its gateway is killed during its hold, or after its edit.
    loses_gateway: bool = False
    # What is left of its budget, if that is lowered.
    lowered_to: float = 0.5
    parent: str | None = None
    children: list["Story"] = field(default_factory=list)
    # Whether its parent's agent starts it by a call, and whether that is made only just before the parent's fate.
    is_sub_agent: bool = False
    is_last_minute: bool = False
    # From the first of its own last-minute calls to its fate.
    head_start: float = 1

    @property
    def sub_agents(self) -> list["Story"]:
        return [child for child in self.children if child.is_sub_agent]

    @property
    def call_timeout(self) -> int:
        return TEAM_TIMEOUT if self.fate is Fate.OUTLAST_CALL else TIMEOUTS["hold"]

    def tree(self) -> Iterator["Story"]:
        yield self
        for child in self.children:
            yield from child.tree()


ERRANDS = [
    *(Errand(server, tool) for server in MCP for tool in ("answer", "fail", "hang", "trickle", "ignore")),
    *(Errand(server, tool, manner) for server in STREAMING for tool, manner in (("flood", "wait"), ("reset", "retry"))),
    *(Errand(server, tool, "retry") for server, tool in zip(STREAMING, PROXY_STATUSES, strict=True)),
    *(Errand(server, "hold", "cancel") for server in MCP),
    *(Errand(server, "hold", "hang up") for server in (*STREAMING, "stdio")),
    Errand("sessions", "ignore", "double"),
    Errand("sessions", "flood", "stall"),
    Errand("stateless", "trickle", "ask for more time"),
    # The server's process dies, and takes its other calls with it.
    Errand("stdio", "reset", "retry", delay=3),
    *(Errand("shell", tool) for tool in ("answer", "fail", "hang", "stubborn")),
    *(Errand("shell", "hang", manner) for manner in OVERLAPS),
    *(Errand(endpoint, tool) for endpoint in ENDPOINTS for tool in ("answer", "hang", "reset", "truncate", "error")),
    *(Errand(endpoint, "trickle", manner) for endpoint in ENDPOINTS for manner in ("wait", "hang up")),
    Errand("chat/completions", "flood", "stall"),
]
# The log's reader and the node belong to one pod, and the operator's outage to the whole cluster. An ancestor's
# deadline would move a wrap-up, and a parent that holds itself gives no sign of when it has spent all.
_NOT_IN_TREES = (Fate.STALL_LOG, Fate.LOSE_NODE, Fate.WRAP_UP, Fate.EXTEND)
_IN_OUTAGES = (Fate.SPEND_UNWATCHED, Fate.DELEGATE_UNWATCHED)
_OF_SUB_AGENTS = (Fate.CANCEL_CALL, Fate.OUTLAST_CALL)
# The campaign waits for what only the state port tells.
_NOT_WALLED = (Fate.HOLD, Fate.EXTEND, Fate.LOWER)
_ODDS = dict.fromkeys(Fate, 4) | {
    Fate.KILL_GATEWAY: 8,
    Fate.SPEND: 6,
    Fate.LOSE_NODE: 1,
    Fate.STALL_LOG: 1,
    **dict.fromkeys((Fate.FOLLOW_PARENT, *_IN_OUTAGES, *_OF_SUB_AGENTS), 0),
}


def lone(dice: random.Random, name: str, fate: Fate, *, thorough: bool = False) -> Story:
    """A thorough run makes every kind of call, and its fate waits for them."""
    servers = STREAMING + tuple(server for server in ("stdio", "tasks", "shell") if thorough or dice.random() < 0.3)
    if thorough or fate is Fate.WRAP_UP or dice.random() < 0.4:
        servers += ENDPOINTS if thorough else (dice.choice(ENDPOINTS),)
    errands = [errand for errand in ERRANDS if errand.server in servers]
    errands = errands if thorough else dice.sample(errands, 16 if fate is Fate.STALL_LOG else 6)
    return Story(
        name,
        fate,
        patience=None if thorough or fate is Fate.STALL_LOG else dice.uniform(0, 6),
        errands=[replace(errand, delay=errand.delay + dice.uniform(0, 4)) for errand in errands],
        servers=servers,
        timeout=dice.randint(20, 28) if fate in (Fate.DEADLINE, Fate.WRAP_UP) else 300,
        wrap_up=8 if fate is Fate.WRAP_UP else 0,
        limits=Limits(84, 36_000, 444_000) if thorough else USUAL_LIMITS,
        spends_on=dice.choice(servers),
        ignores_sigterm=dice.random() < 0.3,
        exit_code=dice.choice((0, 0, 1)),
        has_stdio_container=dice.random() < 0.5,
        is_walled=fate not in _NOT_WALLED and dice.random() < 0.15,
        loses_gateway=dice.random() < 0.3,
        lowered_to=dice.uniform(0.1, 0.7),
        head_start=dice.uniform(0, 2),
    )


def adopt(parent: Story, children: list[Story], *, room_for: float) -> Story:
    """The parent's budget grows by that many children's, so the others must wait for a grant or go without."""
    largest = Limits(*map(max, zip(*(child.limits for child in children), strict=True)))
    # A grant comes through the state port.
    parent.limits, parent.is_walled = parent.limits.plus(largest.times(room_for)), False
    parent.children = [replace(child, parent=parent.name) for child in children]
    return parent


def sub_agent(name: str, fate: Fate, **more: Any) -> Story:
    """A small one, with no errands."""
    return Story(name, fate, 0, [], limits=USUAL_LIMITS.times(0.2), is_sub_agent=True, **more)


def _delegator(dice: random.Random, name: str, fate: Fate, fates: tuple[Fate, ...]) -> Story:
    """Its fate finds three more sub-agents, each at another step of its making."""
    early = [sub_agent(f"{name}-{number}", one) for number, one in enumerate(fates)]
    late = [sub_agent(f"{name}-late{number}", Fate.EXIT, is_last_minute=True) for number in range(3)]
    return adopt(replace(lone(dice, name, fate), patience=None), early + late, room_for=len(early + late))


def exemplar(dice: random.Random, name: str, fate: Fate) -> Story:
    """A story in which the fate is sure to strike."""
    if fate is Fate.FOLLOW_PARENT:
        child = adopt(lone(dice, f"{name}-0", fate), [lone(dice, f"{name}-0-0", fate)], room_for=1)
        return adopt(replace(lone(dice, name, Fate.STOP), patience=None), [child], room_for=1)
    if fate is Fate.CANCEL_CALL:
        return _delegator(dice, name, Fate.KILL_GATEWAY, (*_OF_SUB_AGENTS, Fate.EXIT, Fate.FOLLOW_PARENT))
    if fate is Fate.DELEGATE_UNWATCHED:
        return _delegator(dice, name, fate, ())
    story = lone(dice, name, fate, thorough=fate in (Fate.STOP, Fate.KILL_GATEWAY))
    story.is_walled |= fate in (Fate.SPEND, Fate.EXIT)
    story.lowered_to = 0.6
    return story


def _random_tree(dice: random.Random, name: str, level: int) -> Story:
    is_sub_agent = level > 0 and dice.random() < 0.6
    has_children = dice.random() < (0.15, 0.25, 0)[level]
    odds = _ODDS | (dict.fromkeys(_NOT_IN_TREES, 0) if level or has_children else {})
    if level:
        odds |= {Fate.FOLLOW_PARENT: 16, Fate.SPEND: 16}
    if is_sub_agent:
        odds |= dict.fromkeys((*_OF_SUB_AGENTS, Fate.EXIT, Fate.KILL_GATEWAY), 12)
    story = lone(dice, name, dice.choices(list(odds), list(odds.values()))[0])
    story.is_sub_agent, story.is_last_minute = is_sub_agent, is_sub_agent and dice.random() < 0.3
    if story.patience is not None and dice.random() < 0.3:
        story.limits = story.limits._replace(microdollars=25_000)  # so that dollars run out before calls or tokens do
    if not has_children:
        return story
    children = [_random_tree(dice, f"{name}-{number}", level + 1) for number in range(dice.randint(1, 4))]
    for child in children:
        child.is_sub_agent |= is_sub_agent  # nobody else knows the name that its parent will have
    story.patience, story.timeout = dice.uniform(5, 25), story.timeout + 20
    return adopt(story, children, room_for=dice.uniform(0.5, len(children)))


def draw(seed: int, runs: int) -> list[Story]:
    """One of each fate, the slowest first; then random ones, until there are at least `runs` runs."""
    dice = random.Random(seed)
    slowest_first = sorted(Fate, key=lambda fate: fate not in (Fate.LOSE_NODE, Fate.FOLLOW_PARENT, Fate.CANCEL_CALL))
    fates = [fate for fate in slowest_first if fate not in (*_IN_OUTAGES, Fate.OUTLAST_CALL)]
    stories = [exemplar(dice, f"run{number}", fate) for number, fate in enumerate(fates)]
    while sum(1 for story in stories for _ in story.tree()) < runs:
        stories.append(_random_tree(dice, f"run{len(stories)}", level=0))
    return stories
