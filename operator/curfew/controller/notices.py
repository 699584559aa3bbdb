"""Tells people of what the operator has written, through the chart's `notifications`."""

import logging
from collections.abc import Awaitable, Callable

from curfew.api.resources.budget import Budget
from curfew.api.resources.quota import QuotaStatus
from curfew.api.resources.status import RunStatus
from curfew.controller.facts import RunView
from curfew.controller.observe.world import World
from curfew.kube import KubeError
from curfew.notifier import Notifier, Receiver
from curfew.rules.notices.notice import Notice, Topic
from curfew.rules.notices.occasions import NamedRun, past_the_template, quota_changes, run_changes, suggested_raise
from curfew.rules.quotas.count import Quota
from curfew.rules.run.next_commands import RunCommands
from curfew.timeouts import within

log = logging.getLogger(__name__)

_TEMPLATE_PATIENCE = 1.0


class Notices:
    def __init__(
        self, receiver: Receiver, world: World, exceeds_template: Callable[[RunView, Budget], Awaitable[bool]]
    ) -> None:
        self._world, self._exceeds_template = world, exceeds_template
        self._notifier = Notifier(receiver, "kubectl get agentruns -A", log.warning)

    def run_written(self, run: RunView, after: RunStatus) -> None:
        self._notifier.post(run_changes(_named(run), run.status, after))

    def quota_written(self, quota: Quota, after: QuotaStatus) -> None:
        kind, namespace, name, _ = quota.id
        command = f"kubectl get {kind.lower()} {name}" + (f" -n {namespace}" if namespace else "")
        self._notifier.post(quota_changes(quota.id, quota.spec, quota.status, after, command))

    async def run(self) -> None:
        """Once all runs have been listed."""
        # The operator before may have gone with its backlog. A repeat is better than a run that waits unheard.
        for entry in self._world.entries.values():
            if (run := entry.run) and not run.gone and (run.status.pending_approvals or suggested_raise(run.status)):
                changes = run_changes(_named(run), RunStatus(), run.status)
                self._notifier.post(changes._replace(new=[one for one in changes.new if one.is_urgent]))
        await self._notifier.run(self._with_a_command_that_works)

    async def _with_a_command_that_works(self, notice: Notice) -> Notice:
        entry = self._world.entries.get(notice.about)
        if not (notice.topic is Topic.HELD and entry and entry.run and (raised := suggested_raise(entry.run.status))):
            return notice
        try:
            is_past = await within(_TEMPLATE_PATIENCE, self._exceeds_template(entry.run, raised))
        except (KubeError, TimeoutError, ValueError):
            # If the flag is needed, `curfew extend` says so.
            return notice
        return past_the_template(notice) if is_past else notice


def _named(run: RunView) -> NamedRun:
    return NamedRun(run.name, run.uid, RunCommands(run.name, run.namespace))
