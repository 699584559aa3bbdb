"""Takes a person's answers to a local run's gateway: from `curfew approve` and its like, or from the terminal."""

import asyncio
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from curfew.api.resources.status import Action, PendingApproval, RunStatus
from curfew.api.wire.answers import Answers, Approval, Resolution
from curfew.api.wire.orders import Orders
from curfew.api.wire.state import GatewayState
from curfew.local.records.keeping import OpenRecord
from curfew.local.sidecar import Sidecar
from curfew.local.terminal import ask, is_free, keyboard, tell
from curfew.rules.run.actions import actions_in
from curfew.rules.run.next_commands import RunCommands
from curfew.rules.spec.limits import Rejection
from curfew.timeouts import wait_at_most

# How long an answer waits to be heard by a gateway that is starting again.
_PATIENCE = 5.0


def _question(waiting: PendingApproval) -> str:
    return f"call {waiting.call} waits for approval: {waiting.target} {waiting.arguments}"


class LocalApprovals:
    def __init__(self, sidecar: Sidecar, status: Callable[[], RunStatus], note: Callable[[Action], None]) -> None:
        self._sidecar, self._status, self._note = sidecar, status, note
        # All so far, since the gateway may miss a version of its orders.
        self._approvals: dict[str, Approval] = {}
        self._resolutions: dict[int, Resolution] = {}

    async def answer(self, answers: Answers) -> None:
        """Returns once the gateway has heard. Raises Rejection."""
        status = self._status()
        if not (actions := list(actions_in(answers, status, datetime.now(UTC)))):
            raise Rejection("that call no longer waits for an answer")
        waiting = {one.id for one in status.pending_approvals or ()}
        self._approvals = {id: one for id, one in self._approvals.items() if id in waiting}
        for action in actions:
            # Nobody vouches for a name here.
            self._note(action.model_copy(update={"by": None}))
            if action.id in waiting:
                given = answers.approvals[action.id]
                self._approvals[action.id] = Approval(is_approved=given.is_approved, reason=given.reason)
            elif action.call is not None:
                self._resolutions[action.call] = Resolution(is_applied=answers.resolutions[action.call].is_applied)
        self._sidecar.order(Orders(answers=Answers(approvals=self._approvals, resolutions=self._resolutions)))
        await wait_at_most(_PATIENCE, self._until_gone(*(action.id for action in actions)))

    async def keep_asking(self, kept: OpenRecord) -> None:
        commands, told = RunCommands(kept.record.reference[-1], None), set[str]()

        def has_news(state: GatewayState) -> bool:
            return any(one.id not in told for one in state.pending_approvals)

        while True:
            await self._sidecar.state_where(has_news)
            # At once, since the command that is about to be offered reads it there.
            kept.note(status := self._status())
            waiting = next(one for one in status.pending_approvals or () if one.id not in told)
            told.add(waiting.id)
            if not await self._was_settled_here(waiting):
                tell(f"{_question(waiting)}; to approve it: {commands.approve(waiting.call)}", is_urgent=True)

    async def _was_settled_here(self, waiting: PendingApproval) -> bool:
        if not (is_free() and sys.stdin.isatty()):
            return False
        # The agent can make a terminal type, by asking it for a report. It cannot read the screen, and has one guess.
        code = f"{secrets.randbelow(10_000):04}"
        over = asyncio.create_task(self._until_gone(waiting.id))
        try:
            async with keyboard:
                if over.done():
                    return True
                tell(_question(waiting))
                typed = await ask(f"to approve it, type {code}; to deny it, type why, or just press Enter: ", over)
            if typed is not None:
                approval = Approval(is_approved=True) if typed == code else Approval(is_approved=False, reason=typed)
                with suppress(Rejection):
                    await self.answer(Answers(approvals={waiting.id: approval}))
                    tell(f"call {waiting.call} is {'approved' if approval.is_approved else 'denied'}")
                    return True
            if over.done() or typed is not None:
                tell(f"call {waiting.call} waits no longer")
                return True
            return False
        finally:
            over.cancel()

    async def _until_gone(self, *ids: str | None) -> None:
        def lacks_them(state: GatewayState) -> bool:
            listed = {*(one.id for one in state.pending_approvals), *(str(one.call) for one in state.unresolved_calls)}
            return listed.isdisjoint(ids)

        await self._sidecar.state_where(lacks_them)
