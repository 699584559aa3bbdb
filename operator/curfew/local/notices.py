"""`curfew run --notify`: posts what each status in a run's record calls for."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from curfew.api.resources.quota import AgentRunQuota, ClusterQuotaSpec, QuotaStatus
from curfew.api.resources.status import RunStatus
from curfew.local.environments import RunFailure
from curfew.local.extension import LiveLimits
from curfew.local.records.keeping import OpenRecord
from curfew.local.records.quotas import quota_objects
from curfew.local.records.store import Store
from curfew.local.terminal import tell
from curfew.notifier import BadReceiver, Notifier, Receiver
from curfew.rules.notices.notice import Topic
from curfew.rules.notices.occasions import NamedRun, past_the_template, quota_changes, run_changes, suggested_raise
from curfew.rules.quotas.count import QuotaId
from curfew.rules.run.next_commands import RunCommands
from curfew.rules.spec.limits import Rejection

_LAST_WAIT_SECONDS = 5.0


class LocalNotices:
    def __init__(self, variables: Mapping[str, str], limits: LiveLimits) -> None:
        """Raises RunFailure."""
        try:
            self._notifier = Notifier(Receiver(variables), "curfew list --local", tell)
        except BadReceiver as mistake:
            raise RunFailure(str(mistake)) from None
        self._limits, self._before = limits, RunStatus()

    @asynccontextmanager
    async def following(self, kept: OpenRecord, store: Store) -> AsyncIterator[None]:
        record = kept.record
        run = NamedRun(record.name, record.uid, RunCommands(record.reference[-1], None))
        kept.on_note = lambda status: self._noted(run, status)
        counts, sending = self._quotas(store), asyncio.create_task(self._notifier.run())
        try:
            yield
            # A run's spending is counted when it has ended.
            for quota, (spec, after) in self._quotas(store).items():
                before = counts[quota][1] if quota in counts else QuotaStatus()
                self._notifier.post(quota_changes(quota, spec, before, after, "curfew usage --local"))
            if unsent := await self._notifier.unsent_after(_LAST_WAIT_SECONDS):
                tell(f"{record.name}: notices that could not be sent: {unsent}")
        finally:
            sending.cancel()
            await asyncio.wait([sending])

    def _noted(self, run: NamedRun, status: RunStatus) -> None:
        changes, self._before = run_changes(run, self._before, status), status
        if (raised := suggested_raise(status)) and self._limits.exceeds_template(raised):
            changes.new[:] = (past_the_template(one) if one.topic is Topic.HELD else one for one in changes.new)
        self._notifier.post(changes)

    def _quotas(self, store: Store) -> dict[QuotaId, tuple[ClusterQuotaSpec, QuotaStatus]]:
        names, found = {one.name.partition(" ")[2] for one in self._limits.prepared.quotas}, {}
        # The run itself reports a damaged count.
        with suppress(Rejection, OSError):
            for one in quota_objects(store) if names else ():
                if (name := one["metadata"]["name"]) in names:
                    # A local quota has no UID, and many people may post to one receiver.
                    identity = QuotaId(AgentRunQuota.__name__, "", name, f"{socket.gethostname()}:{store.root}")
                    found[identity] = (
                        ClusterQuotaSpec.model_validate(one["spec"]),
                        QuotaStatus.model_validate(one["status"]),
                    )
        return found
