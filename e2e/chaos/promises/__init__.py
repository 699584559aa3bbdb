"""The seven promises, in order. A module's docstring is the promise, and its CLAUSES hold it against the evidence."""

from e2e.chaos.promises import budgets, claims, clocks, endings, lateness, lifecycle, stops

PROMISES = (clocks, stops, lateness, endings, claims, budgets, lifecycle)
