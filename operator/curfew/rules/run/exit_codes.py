"""What `curfew run` and `curfew submit --wait` say of a finished run, in words and by their exit code."""

from signal import SIGTERM

from curfew.api.codes import OWN_FAILURE, Phase, Reason
from curfew.api.resources.status import RunStatus, Spending, UnresolvedCall
from curfew.api.text import INCOMPLETE, cost_text
from curfew.rules.run.conclusion import doubts_of_teardown

BUDGET_ENDED = 124
# Plus the signal's number, as in a shell.
SIGNALLED = 128


def exit_code(status: RunStatus) -> int:
    if status.reason in (Reason.COMPLETED, Reason.AGENT_FAILED) and status.exit_code is not None:
        return status.exit_code
    if status.reason in (Reason.STOP_REQUESTED, Reason.PARENT_ENDED):
        return SIGNALLED + SIGTERM
    return BUDGET_ENDED if status.phase is Phase.STOPPED else OWN_FAILURE


def usage_line(usage: Spending) -> str:
    cost = cost_text(usage.cost_usd, usage.estimated_cost_usd, usage.unpriced_calls)
    line = f"tool calls: {usage.tool_calls}, tokens: {usage.tokens}, cost: {cost}"
    return f"{line}; {INCOMPLETE}" if usage.incomplete else line


def summary_lines(status: RunStatus) -> list[str]:
    lines = doubts_of_teardown(status)
    if status.usage:
        lines.append(usage_line(status.usage))
    lines += (_call_line(call) for call in status.unresolved_calls or ())
    if (chain := status.chain) and chain.runs > 1:
        lines.append(f"in all {chain.runs} runs since {chain.first}: {usage_line(chain.usage)}")
        lines += (f"{call.run}: {_call_line(call)}" for call in chain.unresolved_calls)
    if report := status.report:
        lines.append(f"the agent reports {'success' if report.achieved else 'failure'}: {report.summary}")
    return lines


def _call_line(call: UnresolvedCall) -> str:
    return f"call {call.call} to {call.target}: {call.outcome}, work {call.work}, side effect {call.side_effect}"
