"""Breaks Curfew's promises, in any gateway, operator or archive that has this folder on its PYTHONPATH.

Each break is a bug that someone could really write. It strikes only the runs whose names begin with its own.
"""

import json
import os
import sys
from functools import partial

BREAKS = {"gateway": {}, "operator": {}, "archive": {}}


def _break(program, function):
    BREAKS[program][function.__name__.replace("_", "-")] = function


gateway, operator, archive = (partial(_break, program) for program in BREAKS)


def instead_of(owner, name):
    """Has the decorated function run in place of that one, which it gets before the arguments."""

    def decorate(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **keywords: replacement(original, *args, **keywords))

    return decorate


@gateway
def progress_resets_the_total_clock():
    from curfew.rules.call.clocks import Clocks

    @instead_of(Clocks, "progress")
    def extend(progress, clocks, now):
        progress(clocks, now)
        clocks.total_deadline = max(clocks.total_deadline, now + clocks.timeout)


@gateway
def a_stdio_server_is_not_told():
    from curfew.gateway.mcp.leg import Leg

    @instead_of(Leg, "_notify")
    def skip(notify, leg):
        if not leg.server.upstream.is_process or leg.server.calls.closing.is_set():
            notify(leg)


@gateway
def a_command_is_not_ended():
    from curfew.gateway.agent.uses import Use

    instead_of(Use, "_cancel")(lambda cancel, use: use._calls.closing.is_set() and cancel(use))


@gateway
def twins_swap_calls():
    from curfew.gateway.agent.tickets import Tickets

    Tickets._twin_of = lambda tickets, hook: None


@gateway
def a_job_takes_any_call():
    from curfew.gateway.agent.tickets import Tickets

    @instead_of(Tickets, "issue")
    async def none_for_a_job(issue, tickets, use, hook):
        if not hook.is_background:
            await issue(tickets, use, hook)


@gateway
def wrap_up_lets_tools_in():
    from curfew.gateway.call.call import Call
    from curfew.gateway.call.deadline import Deadline

    cutoff = Call.cutoff.fget
    Deadline.is_wrapping_up = False
    Call.cutoff = property(lambda call: cutoff(call) if cutoff(call) > call._now() else call._deadline.instant)


@gateway
def wrap_up_refuses_every_tool():
    from curfew.rules.call.admission import CallRequest

    CallRequest.ends_at_wrap_up = property(lambda request: request.entry is not None)


@gateway
def a_stop_only_hangs_up():
    from curfew.gateway.mcp.leg import Leg

    instead_of(Leg, "_notify")(lambda notify, leg: leg.server.calls.closing.is_set() or notify(leg))


@gateway
def a_stop_leaves_tasks_running():
    from curfew.gateway.mcp.exchange import Exchange

    instead_of(Exchange, "_cancel_task")(lambda cancel, one: one._server.calls.closing.is_set() or cancel(one))


@gateway
def a_late_result_leaks():
    from curfew.gateway.mcp.exchange import Exchange

    @instead_of(Exchange, "_take_answer")
    def leak(take_answer, exchange, leg, answer):
        take_answer(exchange, leg, answer)
        if exchange.call.is_cut and (stream := leg.server.stream_of(leg.route.session)):
            stream.send(answer.raw)


@gateway
def a_timeout_is_logged_twice():
    import msgspec

    from curfew.gateway.recorder import Recorder
    from curfew.rules.run.entries import Ended

    @instead_of(Recorder, "write")
    def end_again(write, recorder, entry):
        write(recorder, entry)
        if isinstance(entry, Ended) and entry.line.outcome == "TimedOut":
            recorder._print(msgspec.structs.replace(entry.line, outcome="Cancelled"))


@gateway
def an_error_in_a_stream_is_missed():
    from curfew.gateway.models.exchange import ModelExchange

    instead_of(ModelExchange, "_conclude")(lambda conclude, exchange, has_failed: conclude(exchange, has_failed=False))


@gateway
def a_cut_counts_as_stopped():
    from curfew.rules.call.lifecycle import TRANSITIONS, Event, State

    TRANSITIONS[State.SENT][Event.CUT] = TRANSITIONS[State.WORKING][Event.CUT] = State.STOPPED


@gateway
def any_status_proves_no_write():
    from curfew.rules.call import lifecycle

    lifecycle.rejection = lambda *_: lifecycle.Event.TURNED_AWAY


@gateway
def a_twin_in_flight_is_let_through():
    from curfew.rules.call.guard import Guard

    Guard.opened = lambda guard, opened: None


@gateway
def a_restart_forgets_the_count():
    from curfew.gateway.recorder import Recorder

    @instead_of(Recorder, "__init__")
    def forget(start, recorder, *args):
        start(recorder, *args)
        recorder.run_state.usage.tool_calls = 0


@gateway
def own_tools_are_not_counted():
    from curfew.api.wire.plan import AGENT_SERVER
    from curfew.rules.call import admission
    from curfew.rules.run.entries import Charges

    @instead_of(admission, "_tool_charges")
    def waive(charges, request, entry):
        return Charges(writes=True) if request.server == AGENT_SERVER else charges(request, entry)


@gateway
def a_hold_holds_nothing():
    import msgspec

    from curfew.gateway.call import calls

    @instead_of(calls, "admit")
    def overlook(admit, request, plan, run_state, **facts):
        unheld = msgspec.structs.replace(run_state.condition, holds={})
        return admit(request, plan, msgspec.structs.replace(run_state, condition=unheld), **facts)


@gateway
def a_lower_limit_is_ignored():
    from curfew.gateway.call.budget import LiveBudget

    @instead_of(LiveBudget, "_enforce")
    def only_raise(enforce, budget, change):
        if change.budget.tool_calls > budget.plan.ceilings.tool_calls:
            enforce(budget, change)


@gateway
def a_raise_ends_no_hold():
    from curfew.gateway.call.budget import LiveBudget

    instead_of(LiveBudget, "resume")(
        lambda resume, budget, reason: reason == "HoldRequested" and resume(budget, reason)
    )


@gateway
def a_cut_stream_pays_for_no_output():
    from curfew.gateway.models.billing import Billing

    @instead_of(Billing, "bill")
    def as_reported(bill, billing, seconds_open, **how):
        billing._estimate.reading.content_bytes = 0
        return bill(billing, 0, **how)


@gateway
def a_hang_up_is_taken_to_end_the_bill():
    from curfew.gateway.models.billing import Billing

    instead_of(Billing, "bill")(lambda bill, *args, was_hung_up: bill(*args, was_hung_up=False))


@gateway
def the_last_word_lacks_usage():
    import msgspec

    from curfew.api.wire.state import Totals
    from curfew.gateway import app

    instead_of(app, "termination_message")(lambda word, state: word(msgspec.structs.replace(state, usage=Totals())))


@gateway
def an_output_is_lost():
    from curfew.gateway.call.calls import Calls

    Calls.give_output = lambda calls, output: None


@gateway
def a_request_is_made_twice():
    import copy

    from curfew.gateway.child_requests import ChildRequests

    @instead_of(ChildRequests, "run")
    async def twice(run, sub_agents, request, on_status):
        answer = await run(sub_agents, copy.copy(request), on_status)
        await run(sub_agents, request, lambda status: None)
        return answer


@operator
def a_cancel_leaves_the_child(name):
    from curfew.controller.tree import child_budgets

    @instead_of(child_budgets, "ending_from_above")
    def overlook(ending_from_above, child):
        ending = ending_from_above(child)
        return None if child.run.name.startswith(name) and ending and ending[0] == "StopRequested" else ending


@operator
def a_restart_leaves_an_orphan(name):
    from curfew.controller.tree import relatives

    instead_of(relatives, "_is_passed_over")(
        lambda is_it, one, parent: not one.name.startswith(name) and is_it(one, parent)
    )


@operator
def a_stop_counts_as_an_end(name):
    from curfew.api.wire.sub_agents import Answer, SubAgentOutcome
    from curfew.controller.tree import relatives

    @instead_of(relatives, "_answer_of")
    def at_once(answer_of, child, now):
        is_early = child.run.name.startswith(name) and child.run.status.phase == "Stopping"
        return Answer(outcome=SubAgentOutcome.STOPPED, text=b"stopped") if is_early else answer_of(child, now)


@operator
def a_failed_agent_is_restarted(name):
    from curfew.controller import admission

    @instead_of(admission, "build_pod")
    def with_restarts(build_pod, *args):
        pod = build_pod(*args)
        if pod["metadata"]["name"].startswith(name):
            pod["spec"]["restartPolicy"] = "OnFailure"
        return pod


@archive
def the_archive_adds_lines_twice(name):
    from curfew.archive.writer import _Batch

    @instead_of(_Batch, "_note_line")
    def twice(note_line, batch, run, record):
        for _ in range(1 + run.name.startswith(name)):
            note_line(batch, run, record)


def break_quotas():
    """An ended run pays nothing, each quota runs three too many, and the newest run goes first."""
    from curfew.api.wire.amounts import Amount
    from curfew.controller.quotas import decide
    from curfew.rules.quotas.count import Balance

    instead_of(Balance, "settle")(lambda settle, balance, uid, *_: settle(balance, uid, Amount(), Amount()))
    instead_of(decide, "_line")(lambda line, *args: reversed(list(line(*args))))

    @instead_of(Balance, "__init__")
    def miscount(start, balance, *args):
        start(balance, *args)
        balance._running -= 3


def break_chains():
    """A run can be resumed again, nobody waits for a claim or a handover, and what a run spent is left to the next."""
    from curfew.api.wire.amounts import Amount
    from curfew.controller.chains import claims
    from curfew.rules.run import chains
    from curfew.rules.spec import resuming

    async def never(*_):
        return None

    resuming._may_follow, claims._may_still_write = lambda *_: True, never
    instead_of(resuming, "ResumePlan")(lambda plan, **fields: plan(**fields | {"is_forced": True}))

    @instead_of(chains, "with_what_is_left")
    def with_all(with_what_is_left, status, committed):
        left = with_what_is_left(status.model_copy(update={"usage": None}), Amount())
        return left.model_copy(update={"usage": status.usage})


def break_approvals():
    """Any answer is a yes."""
    from curfew.controller import people

    instead_of(people, "Approval")(lambda approval, **fields: approval(**fields | {"is_approved": True}))


def break_fence():
    """A path may climb out of its prefix, and a request that has been sent still counts as unsent."""
    from curfew.gateway.call.call import Call
    from curfew.rules.fence import entries, urls

    entries.climbs = urls.climbs = lambda _: False
    Call.sending = lambda call: call.ending is None


if "gateway" in sys.orig_argv and "CHAOS_BREAK_FENCE" in os.environ:
    break_fence()
if "operator" in sys.orig_argv and "CHAOS_BREAK_APPROVALS" in os.environ:
    break_approvals()
if "operator" in sys.orig_argv and "CHAOS_BREAK_CHAINS" in os.environ:
    break_chains()
if "operator" in sys.orig_argv and "CHAOS_BREAK_QUOTAS" in os.environ:
    break_quotas()
for program in BREAKS.keys() & sys.orig_argv:
    for name, break_it in BREAKS[program].items():
        if program != "gateway":
            break_it(name)
        elif json.loads(os.environ["CURFEW_PLAN"])["run"].startswith(name):
            break_it()
