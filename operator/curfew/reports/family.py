"""Walks a tree of runs, or a chain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from curfew.reports.history import RunHistory


def tree(root: RunHistory, runs: Iterable[RunHistory]) -> Iterator[tuple[int, RunHistory]]:
    """The root and its descendants with their depth, each before its children, and siblings oldest first."""
    children: defaultdict[str | None, list[RunHistory]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.first_time, run.name), reverse=True):
        children[run.parent_uid].append(run)
    # Each run has one parent, so a cycle can only lead back to the root.
    waiting = [(0, root)]
    while waiting:
        depth, run = waiting.pop()
        yield depth, run
        waiting += ((depth + 1, child) for child in children[run.uid] if child is not root)


def chain(member: RunHistory, runs: Iterable[RunHistory]) -> list[RunHistory]:
    """The run, those that it has gone on from and those that have gone on from it, in order."""
    first = member.chain_uid or member.uid
    others = (run for run in runs if first in (run.chain_uid, run.uid) and run.uid != member.uid)
    return sorted([member, *others], key=_place_in_chain)


def _place_in_chain(run: RunHistory) -> tuple[bool, datetime, int]:
    """A cluster's times are whole seconds."""
    return bool(run.chain_uid), run.first_time, run.status.chain.runs if run.status and run.status.chain else 0
