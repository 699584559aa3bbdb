from hypothesis import given
from hypothesis import strategies as st

from curfew.api.codes import Clock
from curfew.rules.call.clocks import Clocks


def test_the_earliest_clock_fires():
    assert Clocks.start(0, timeout=30, idle_timeout=10, run_deadline=900).next() == (10, Clock.IDLE)
    assert Clocks.start(0, timeout=30, idle_timeout=None, run_deadline=900).next() == (30, Clock.TOTAL)
    assert Clocks.start(895, timeout=30, idle_timeout=10, run_deadline=900).next() == (900, Clock.RUN)


def test_of_clocks_that_are_due_together_the_wider_one_fires():
    assert Clocks.start(0, timeout=30, idle_timeout=30, run_deadline=30).next() == (30, Clock.RUN)
    assert Clocks.start(0, timeout=30, idle_timeout=30, run_deadline=900).next() == (30, Clock.TOTAL)


def test_the_idle_clock_starts_over_when_the_last_wait_ends_and_waits_are_no_gap():
    clocks = Clocks.start(0, timeout=600, idle_timeout=10, run_deadline=900)
    clocks.pause(4)
    clocks.pause(5)
    clocks.resume(100)
    assert clocks.next() == (600, Clock.TOTAL)
    clocks.resume(200)
    assert clocks.next() == (210, Clock.IDLE)
    assert clocks.longest_gap == 4
    clocks.progress(207)
    assert clocks.longest_gap == 7


def test_a_servers_start_is_charged_to_the_run_alone():
    clocks = Clocks.start(0, timeout=30, idle_timeout=10, run_deadline=100)
    left = clocks.freeze(2)
    assert clocks.next() == (100, Clock.RUN)
    clocks.thaw(60, left)
    assert (clocks.next(), clocks.time_left(60), clocks.timeout) == ((70, Clock.IDLE), 28, 30)


@given(st.lists(st.tuples(st.sampled_from(["progress", "pause", "resume"]), st.floats(0, 20))))
def test_nothing_that_a_tool_or_agent_does_extends_the_total(steps):
    clocks, now = Clocks.start(0, timeout=30, idle_timeout=10, run_deadline=900), 0
    for step, passed in steps:
        now += passed
        if step != "resume" or clocks.waits:
            getattr(clocks, step)(now)
        assert clocks.next()[0] <= 30
        assert clocks.time_left(now) == max(0, 30 - now)
