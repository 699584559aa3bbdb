"""Draws rules/call/lifecycle.py's table in Mermaid, for docs/architecture.md."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum

from curfew.rules.call.lifecycle import LISTENING, OPEN, RECORD, TRANSITIONS, Event, State

GROUPS = {"Open": OPEN, "Listening": LISTENING}


def redrawn(page: str) -> str:
    diagram = "\n".join(["```mermaid", "stateDiagram-v2", *(f"  {line}" for line in _lines()), "```"])
    return re.sub(r"```mermaid\nstateDiagram.*?```", lambda _: diagram, page, count=1, flags=re.DOTALL)


def _lines() -> Iterator[str]:
    for group, states in GROUPS.items():
        yield from (f"state {group} {{", *(f"  {_state(state)}" for state in states), "}")
    yield from (_state(state) for state in State if not TRANSITIONS[state])
    for group, states in GROUPS.items():
        # What holds in every state of a group is drawn once, from the group.
        shared = [
            edge for edge in TRANSITIONS[states[0]].items() if all(edge in TRANSITIONS[s].items() for s in states)
        ]
        yield from _arrows(group, shared)
        for state in states:
            yield from _arrows(_name(state), (edge for edge in TRANSITIONS[state].items() if edge not in shared))


def _state(state: State) -> str:
    return f'state "{_name(state)}<br>{" / ".join(RECORD[state])}" as {_name(state)}'


def _arrows(source: str, edges: Iterable[tuple[Event, State]]) -> Iterator[str]:
    events = defaultdict(list)
    for event, target in edges:
        events[target].append(event.name.lower().replace("_", " "))
    return (f"{source} --> {_name(target)}: {', '.join(names)}" for target, names in events.items())


def _name(member: Enum) -> str:
    return member.name.title().replace("_", "")
