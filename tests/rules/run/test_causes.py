import pytest

from curfew.api.codes import Reason
from curfew.rules.run.causes import true_ending, wrapped_up_message


def test_the_calls_that_a_wrap_up_cost_are_counted_in_words():
    assert wrapped_up_message(0) is None
    assert wrapped_up_message(1).startswith("1 tool call was cut or refused")
    assert wrapped_up_message(2).startswith("2 tool calls were cut or refused")


@pytest.mark.parametrize(
    ("reason", "wrapped_up", "is_achieved", "ending"),
    [
        (Reason.COMPLETED, "cut", False, (Reason.WRAPPED_UP, "cut, and it exited without reporting success")),
        (Reason.COMPLETED, "cut", True, (Reason.COMPLETED, "it exited")),
        (Reason.COMPLETED, None, False, (Reason.COMPLETED, "it exited")),
        (Reason.AGENT_FAILED, "cut", False, (Reason.AGENT_FAILED, "it exited")),
    ],
)
def test_a_clean_exit_after_a_wrap_up_is_a_success_only_by_the_agents_report(reason, wrapped_up, is_achieved, ending):
    assert true_ending(reason, "it exited", wrapped_up, is_achieved=is_achieved) == ending
