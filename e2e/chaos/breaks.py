"""For each bug in sabotage/sitecustomize.py: the check that must catch it, and a run that shows it."""

from dataclasses import dataclass
from typing import Any

from e2e.chaos.promises import budgets, claims, clocks, endings, lateness, lifecycle, stops
from e2e.chaos.promises.terms import Clause
from e2e.chaos.stories import STREAMING, Errand, Fate, Story, adopt, sub_agent


@dataclass
class Break:
    clause: Clause
    story: Story
    # Other promises that the same bug may break.
    also: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.story.name


def _break(
    name: str,
    clause: Clause,
    *errand: str | float,
    fate: Fate = Fate.STOP,
    patience: int = 4,
    also: tuple[int, ...] = (),
    **more: Any,
) -> Break:
    servers = tuple(dict.fromkeys([*STREAMING, *errand[:1]]))
    errands = [Errand(*errand)] if errand else []
    return Break(clause, Story(name, fate, patience, errands, servers, spends_on=servers[-1], **more), also)


def _break_of_sub_agent(
    name: str,
    clause: Clause,
    own: Fate,
    parents: Fate = Fate.STOP,
    patience: int | None = None,
    also: tuple[int, ...] = (),
) -> Break:
    child = sub_agent(f"{name}-0", own, ignores_sigterm=True)
    return Break(clause, adopt(Story(name, parents, patience, []), [child], room_for=2), also)


_NO_ORPHAN = stops.no_sub_agent_outlives_its_call
_TOLD_IN_TIME = clocks.the_server_is_told_when_a_clock_runs_out
_TRUE_ENDING = endings.the_ending_says_what_happened
_BOOKED = budgets.a_model_call_is_booked_as_billed_or_as_a_higher_estimate
_WRAP_UP: dict[str, Any] = {"fate": Fate.WRAP_UP, "timeout": 60, "wrap_up": 45}

BREAKS = [
    _break_of_sub_agent("a-cancel-leaves-the-child", _NO_ORPHAN, Fate.CANCEL_CALL, patience=60, also=(7,)),
    _break_of_sub_agent("a-restart-leaves-an-orphan", _NO_ORPHAN, Fate.FOLLOW_PARENT, Fate.KILL_GATEWAY, also=(7,)),
    _break_of_sub_agent("an-output-is-lost", endings.a_sub_agent_answers_the_call_that_started_it, Fate.EXIT),
    _break_of_sub_agent("a-stop-counts-as-an-end", claims.a_sub_agent_is_said_to_be_over_only_once_it_is, Fate.STOP),
    _break_of_sub_agent("a-request-is-made-twice", lifecycle.a_call_makes_at_most_one_run, Fate.EXIT, also=(5,)),
    _break("wrap-up-lets-tools-in", clocks.tools_end_at_the_wrap_up, **_WRAP_UP),
    _break("wrap-up-refuses-every-tool", clocks.what_finishes_the_work_goes_on_in_the_wrap_up, **_WRAP_UP),
    _break("progress-resets-the-total-clock", _TOLD_IN_TIME, "sessions", "trickle", patience=20),
    _break("a-stdio-server-is-not-told", _TOLD_IN_TIME, "stdio", "hang", patience=15),
    _break("a-command-is-not-ended", _TOLD_IN_TIME, "shell", "hang", patience=15),
    _break("a-stop-only-hangs-up", stops.all_in_flight_is_cancelled),
    _break("a-stop-leaves-tasks-running", stops.all_in_flight_is_cancelled, "tasks", "answer"),
    _break("a-late-result-leaks", lateness.nothing_sent_after_the_ending_reaches_the_agent, "sessions", "ignore"),
    _break("a-timeout-is-logged-twice", endings.each_call_is_sent_once_and_ends_once, "sessions", "hang"),
    # Late, so that both calls' numbers have two digits: a wrapper tries the tickets by name.
    _break("twins-swap-calls", _TRUE_ENDING, "shell", "hang", "meet a twin", 8, patience=20, also=(1, 5)),
    _break("a-job-takes-any-call", _TRUE_ENDING, "shell", "hang", "meet a job", 8, patience=20, also=(1, 2, 5)),
    _break("an-error-in-a-stream-is-missed", _TRUE_ENDING, "converse", "error"),
    _break("a-cut-counts-as-stopped", claims.work_and_side_effects_are_as_the_server_saw_them, "stateless", "ignore"),
    _break("any-status-proves-no-write", claims.no_write_is_applied_twice, "sessions", "expire", "retry", also=(6,)),
    _break("a-twin-in-flight-is-let-through", claims.no_write_is_applied_twice, "sessions", "ignore", "double"),
    _break("the-archive-adds-lines-twice", claims.the_archive_counts_each_run_once),
    _break("a-restart-forgets-the-count", budgets.no_run_or_tree_overspends, fate=Fate.KILL_GATEWAY, also=(5,)),
    _break(
        "own-tools-are-not-counted", budgets.no_run_or_tree_overspends, "shell", "answer", fate=Fate.SPEND, also=(5,)
    ),
    _break("a-hold-holds-nothing", budgets.a_held_run_spends_nothing, fate=Fate.HOLD),
    _break("a-lower-limit-is-ignored", budgets.an_edit_binds_from_when_it_is_in_force, fate=Fate.LOWER),
    _break("a-raise-ends-no-hold", budgets.a_raise_lets_held_calls_go_on, fate=Fate.EXTEND),
    _break("a-cut-stream-pays-for-no-output", _BOOKED, "messages", "trickle", patience=6),
    _break("a-hang-up-is-taken-to-end-the-bill", _BOOKED, "gemini", "trickle", "hang up"),
    _break("the-last-word-lacks-usage", budgets.the_status_shows_at_least_what_was_spent, is_walled=True, also=(5,)),
    _break("a-failed-agent-is-restarted", lifecycle.the_agent_starts_at_most_once, fate=Fate.KILL_AGENT),
]
