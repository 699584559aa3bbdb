"""One run around local processes. It follows the cluster's stop path: calls first, then the agent."""

import asyncio
import signal
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO

from curfew.api.codes import OWN_FAILURE, ActionKind, Phase, Reason
from curfew.api.notifying import NOTIFY_URL_VARIABLE
from curfew.api.resources.budget import Budget
from curfew.api.resources.status import Action, RunStatus
from curfew.api.text import clip
from curfew.api.wire.amounts import Amount
from curfew.api.wire.orders import MAX_STOP_TEXT_BYTES, Orders
from curfew.api.wire.plan import Plan
from curfew.local.agent_view import agent_view
from curfew.local.approvals import LocalApprovals
from curfew.local.child_processes import ChildProcesses, Heritage
from curfew.local.environments import Environments, RunFailure
from curfew.local.extension import LiveLimits, extend_when_held
from curfew.local.keeper import FileView, Keeper, NoNamespaces
from curfew.local.orphans import Orphans
from curfew.local.preparation import Prepared
from curfew.local.progress import keep_showing
from curfew.local.records.keeping import OpenRecord, open_record, store_for
from curfew.local.records.orders import LocalOrder, OrderAnswer, taking_orders
from curfew.local.records.quotas import QuotaAccount
from curfew.local.records.start import Start
from curfew.local.records.store import Store
from curfew.local.sidecar import Outlets, Sidecar
from curfew.local.terminal import shared_with_the_agent, tell
from curfew.rules.quotas.count import WAITING_FOR_QUOTA
from curfew.rules.run.actions import with_actions
from curfew.rules.run.causes import deadline_message, stop_message
from curfew.rules.run.chains import with_resume_command, with_totals, with_what_is_left
from curfew.rules.run.conclusion import HELD, exit_cause, finished, with_conditions, with_gateway_state
from curfew.rules.run.exit_codes import SIGNALLED, exit_code
from curfew.rules.spec.environment import launcher
from curfew.rules.spec.limits import Rejection

# How long the gateway gets to cancel calls before the agent is terminated regardless.
_GATEWAY_WORD_TIMEOUT = 2.0
_QUEUE_INTERVAL = 0.5
_STOP_SIGNALS = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM", signal.SIGHUP: "SIGHUP"}
_WITHOUT_NAMESPACES = (
    "it could read keys from your other processes, such as your shell, and change Curfew's records and quotas. "
    'See "On a laptop" in docs/security.md'
)
_NO_FENCE = (
    "spec.network: a fence needs namespaces, and there are none ({}). On Ubuntu, give Python an AppArmor profile with "
    '`userns,`; in Docker, allow them in its seccomp profile. See "On a laptop" in docs/security.md'
)


class Runner:
    def __init__(
        self,
        prepared: Prepared,
        environments: Environments,
        command: Sequence[str],
        start: Start,
        store: Store | None = None,
    ) -> None:
        """A sub-agent is given its parent's store. Raises RunFailure."""
        self._limits, self._environments, self._command = LiveLimits(prepared, self._note), environments, command
        self._status = RunStatus(parent_uid=prepared.plan.parent.uid if prepared.plan.parent else None)
        if not prepared.plan.parent:
            self._note(Action(action=ActionKind.CREATED, time=datetime.now(UTC)))
        self._sidecar: Sidecar | None = None
        self._approvals: LocalApprovals | None = None
        self._sub_agents: ChildProcesses | None = None
        self._stop: tuple[Reason, str] | None = None
        self._signal: signal.Signals | None = None
        self._interrupted, self._impatient = asyncio.Event(), asyncio.Event()
        self._in_namespaces, self._store = start.in_namespaces, store
        self._start, self._notices = start, None
        if environments.inherited.get(NOTIFY_URL_VARIABLE):
            from curfew.local.notices import LocalNotices

            self._notices = LocalNotices(environments.inherited, self._limits)

    async def run(self, ledger: IO[bytes]) -> tuple[RunStatus, int]:
        """The final status, and the code to exit with. Raises RunFailure."""
        for signal_number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(signal_number, self._interrupt, signal_number)
        prepared = self._limits.prepared
        async with AsyncExitStack() as stack:
            store = self._store or stack.enter_context(store_for(prepared))
            # The spec that it has inherited may hold a secret, and is in its start.
            if (link := prepared.link) and store == Store.of_the_user():
                self._status = replace(link, inherited=None).put_in(self._status)
            kept = stack.enter_context(open_record(store, prepared, self._environments, self._start, self.status))
            if self._notices:
                await stack.enter_async_context(self._notices.following(kept, store))
            await stack.enter_async_context(taking_orders(kept.record, self._obey))
            quotas = QuotaAccount(store, prepared)
            if cause := await self._wait_for_quotas(quotas, kept):
                status = finished(self.status, *cause, datetime.now(UTC), doubt=None)
            else:
                log = await stack.enter_async_context(shared_with_the_agent())
                outlets = Outlets(ledger.fileno(), kept.ledger, log)
                status = await self._run_processes(store, kept, quotas, outlets)
            kept.note(status := with_resume_command(with_what_is_left(status, Amount()), kept.record.reference))
        return status, self._exit_code(status)

    @property
    def activity(self) -> int:
        """Grows with all that the run does."""
        return self._sidecar.state.version if self._sidecar and self._sidecar.state else 0

    @property
    def status(self) -> RunStatus:
        """While it runs."""
        status = self._status.model_copy(update={"deadline": self._plan.deadline, "budget": self._limits.budget})
        if self._sidecar and self._sub_agents and (state := self._sidecar.state):
            status = with_gateway_state(status, state, self._sub_agents.spent_so_far)
            if state.hold and status.phase is Phase.RUNNING:
                status.reason, status.message = HELD, state.hold.message
        return with_conditions(with_totals(status), datetime.now(UTC))

    @property
    def _plan(self) -> Plan:
        return self._limits.prepared.plan

    def stop(self, reason: Reason, message: str) -> None:
        self._stop = self._stop or (reason, message)
        self._interrupted.set()

    def hurry(self) -> None:
        """A run that stops then gives its agents no grace period."""
        self._impatient.set()

    def _interrupt(self, signal_number: signal.Signals) -> None:
        if self._signal:
            self.hurry()
        self._signal = self._signal or signal_number
        self._stop_as_asked(f"curfew run got {_STOP_SIGNALS[signal_number]}", _STOP_SIGNALS[signal_number])

    def _stop_as_asked(self, message: str, why: str) -> None:
        if not self._stop and self._status.phase is not Phase.STOPPING:
            self._note(Action(action=ActionKind.STOPPED, time=datetime.now(UTC), text=clip(why, MAX_STOP_TEXT_BYTES)))
        self.stop(Reason.STOP_REQUESTED, message)

    def _note(self, action: Action) -> None:
        self._status = with_actions(self._status, [action])

    async def _obey(self, order: LocalOrder) -> OrderAnswer:
        if order.stop is not None:
            self._stop_as_asked(stop_message(order.stop), order.stop)
            return OrderAnswer()
        try:
            if order.answers is None:
                await self._limits.extend(Budget.model_validate(order.extend), exceeds_template=order.exceeds_template)
            elif self._approvals and not self._stop and self._status.phase is Phase.RUNNING:
                await self._approvals.answer(order.answers)
            else:
                raise Rejection("it takes answers only while it runs")
        except Rejection as rejection:
            return OrderAnswer(refusal=str(rejection))
        return OrderAnswer(budget=self._limits.budget.as_json())

    async def _wait_for_quotas(self, quotas: QuotaAccount, kept: OpenRecord) -> tuple[Reason, str] | None:
        """Returns why the run never starts, if so."""
        first_plan, since = self._plan, datetime.now(UTC)
        given_up = since + timedelta(seconds=first_plan.queue_timeout or first_plan.timeout)
        try:
            while why := quotas.admit():
                if not self._status.reason:
                    tell(f"{first_plan.run}: waits until {given_up:%X} UTC at most, for {why}")
                self._status.reason, self._status.message = WAITING_FOR_QUOTA, f"queued under {why}"
                kept.note(self.status)
                await _first(self._interrupted.wait(), timeout=_QUEUE_INTERVAL)
                if self._stop or datetime.now(UTC) >= given_up:
                    return self._stop or (Reason.DEADLINE_EXCEEDED, f"its time ran out while it was queued under {why}")
        except Rejection as rejection:
            return Reason.REJECTED, str(rejection)
        if self._status.reason and first_plan.queue_timeout:
            self._limits.postpone(datetime.now(UTC) - since)
        return None

    async def _run_processes(self, store: Store, kept: OpenRecord, quotas: QuotaAccount, outlets: Outlets) -> RunStatus:
        self._enter(Phase.RUNNING)
        kept.note(self.status)
        with agent_view(store) as view:
            kept.record.agent_files_link.symlink_to(view.own)
            orphans = Orphans(
                lambda: [one.pid for one in (keeper.process, sidecar.process, *sub_agents.processes) if one]
            )
            folders = kept.record.gateway_folder, Path(view.own, "agent")
            handover = kept.record.handover if self._status.chain else None
            try:
                # A fenced agent's gateway listens inside the fence. Any other need not wait for the keeper.
                fenced = await self._start_fenced_keeper(view) if self._plan.network is not None else None
            except NoNamespaces as obstacle:
                return finished(self.status, Reason.REJECTED, _NO_FENCE.format(obstacle), datetime.now(UTC), doubt=None)
            inside = fenced.listeners if fenced else ()
            sidecar = self._sidecar = Sidecar(*folders, self._environments, outlets, self._plan, handover, inside)
            self._limits.enforce_with(sidecar, quotas)
            keeper = fenced or await self._start_keeper(view)
            heritage = Heritage(self._environments, outlets, store, self._in_namespaces)
            sub_agents = self._sub_agents = ChildProcesses(self._limits, sidecar, heritage)
            self._approvals = LocalApprovals(sidecar, lambda: self.status, self._note)
            asking = asyncio.create_task(self._approvals.keep_asking(kept))
            showing = asyncio.create_task(keep_showing(lambda: self.status, kept))
            try:
                reason, message = await self._wait_for_cause(sidecar, keeper, orphans)
                asking.cancel()
                self._enter(Phase.STOPPING, reason, message)
                sidecar.order(Orders(stop=message, stop_reason=reason))
                sub_agents.stop(reason, message)
                await _first(sidecar.closed.wait(), asyncio.shield(sidecar.supervisor), timeout=_GATEWAY_WORD_TIMEOUT)
            finally:
                await self._end_agent(keeper)
                await sub_agents.finish(self._impatient)
                await orphans.end()
                await sidecar.finish()
                await orphans.end()  # Those of stdio servers.
                showing.cancel()
        if (state := sidecar.state) and state.cause:
            reason, message = state.cause.reason, state.cause.message
        doubt = None if state and state.final else "the gateway left no final report"
        return finished(self.status, reason, message, datetime.now(UTC), doubt=doubt)

    def _enter(self, phase: Phase, reason: Reason | None = None, message: str | None = None) -> None:
        self._status = self.status.model_copy(update={"phase": phase, "reason": reason, "message": message})

    async def _start_fenced_keeper(self, view: FileView) -> Keeper:
        if not self._in_namespaces:
            raise NoNamespaces("--no-namespaces is given, or this is not Linux")
        return await Keeper.start(self._environments.public, view, is_fenced=True)

    async def _start_keeper(self, view: FileView) -> Keeper:
        if self._in_namespaces:
            try:
                return await Keeper.start(self._environments.public, view)
            except NoNamespaces as obstacle:
                self._in_namespaces = False
                tell(f"the agent gets no namespaces of its own ({obstacle}), so {_WITHOUT_NAMESPACES}")
        return await Keeper.start(self._environments.public)

    async def _wait_for_cause(self, sidecar: Sidecar, keeper: Keeper, orphans: Orphans) -> tuple[Reason, str]:
        async def until(*awaited: Awaitable[object]) -> None:
            endings = (sidecar.closed.wait(), asyncio.shield(sidecar.supervisor), self._interrupted.wait())
            await _first(*awaited, *endings, self._limits.deadline_passed())

        await until(sidecar.ready.wait())
        if sidecar.state and not sidecar.state.cause and not self._stop:
            try:
                exited = await self._start_agent(sidecar, keeper)
            except RunFailure as failure:
                return Reason.REJECTED, str(failure)
            reaper = asyncio.create_task(orphans.keep_reaping())
            declined = asyncio.create_task(extend_when_held(sidecar, self._limits))
            await until(asyncio.shield(exited), declined)
            reaper.cancel()
            if exited.done():
                return exit_cause(_as_in_a_shell(exited.result()))
            if declined.done():
                return declined.result().reason, declined.result().message
        if self._stop:
            return self._stop
        if sidecar.supervisor.done() or sidecar.closed.is_set():
            # Unless the gateway has a cause of its own, which comes first.
            return Reason.GATEWAY_FAILED, "the gateway keeps crashing, or was ended from outside"
        return Reason.DEADLINE_EXCEEDED, deadline_message(
            self._plan.timeout, sidecar.state.hold if sidecar.state else None
        )

    async def _start_agent(self, sidecar: Sidecar, keeper: Keeper) -> asyncio.Task[int]:
        env = self._environments.for_agent(sidecar.address) | sidecar.fence_variables
        command = self._command or self._environments.agent_command(env)
        if self._plan.agent and self._plan.agent.preset:
            command = [*launcher(str(sidecar.agent_files)), *command]
        exited = await keeper.start_agent(command, env)
        # In a session of its own, the agent would not hear that its window has another size.
        asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, keeper.signal_agent, signal.SIGWINCH)
        self._status.start_time = datetime.now(UTC)
        return exited

    async def _end_agent(self, keeper: Keeper) -> None:
        """As in a container: when the first process is gone, so are the rest. A second Ctrl-C skips the grace."""
        if (exited := keeper.exited) and not exited.done():
            keeper.signal_agent(signal.SIGTERM)
            await _first(asyncio.shield(exited), self._impatient.wait(), timeout=self._plan.grace_period)
        await keeper.finish()
        if exited:
            self._status.exit_code = _as_in_a_shell(await exited)

    def _exit_code(self, status: RunStatus) -> int:
        if self._sidecar and self._sidecar.has_lost_lines:
            tell("the ledger is incomplete, since it could not be written")
            return OWN_FAILURE
        if status.reason == Reason.STOP_REQUESTED and self._signal:
            return SIGNALLED + self._signal
        return exit_code(status)


def _as_in_a_shell(returncode: int) -> int:
    return returncode if returncode >= 0 else SIGNALLED - returncode


async def _first(*awaited: Awaitable[object], timeout: float | None = None) -> None:
    tasks = [asyncio.ensure_future(one) for one in awaited]
    await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
