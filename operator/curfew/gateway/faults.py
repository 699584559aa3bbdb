"""What can go wrong between the gateway and a server."""

from curfew.api.codes import Outcome, Reason
from curfew.rules.call.lifecycle import Ending


class Fault(Exception):
    """No usable answer came. The text is safe for the ledger and the agent."""

    outcome = Outcome.UPSTREAM_LOST
    reason = Reason.CONNECTION_LOST
    # The server's own words. They may repeat a payload, so the agent gets them and the ledger does not.
    quote = ""
    is_credential_refused = False

    @property
    def ending(self) -> Ending:
        return Ending(self.outcome, self.reason, str(self))


class Unreachable(Fault):
    """The request did not reach the server, so no work began."""

    reason = Reason.UNREACHABLE


class NotAllowed(Unreachable):
    outcome = Outcome.REFUSED
    reason = Reason.NOT_ALLOWED


class Rejected(Fault):
    """An HTTP status that cannot be passed on."""

    def __init__(self, status: int, text: str, quote: str = "") -> None:
        super().__init__(text)
        self.status, self.quote, self.is_credential_refused = status, quote, status == 401
        self.reason = Reason.UNREACHABLE if status < 400 else Reason.SERVER_ERROR


class BadAnswer(Fault):
    outcome = Outcome.PROTOCOL_ERROR
    reason = Reason.BAD_ANSWER


class TooLarge(BadAnswer):
    pass


class Overloaded(Fault):
    reason = Reason.OVERLOADED
