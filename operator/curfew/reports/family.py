"""Walks a tree of runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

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
