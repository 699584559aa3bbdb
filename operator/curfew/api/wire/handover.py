"""What a gateway leaves for the run that resumes its own. A later release may read it, so fields are only added."""

from curfew.api.codes import SideEffect
from curfew.api.wire.base import Wire

# In a pod: the folder on the workspace's claim in which a preset's agent is to keep its conversations.
CONVERSATIONS_VARIABLE = "CURFEW_CONVERSATIONS"


class Verification(Wire, kw_only=True):
    """The tool is refused until `verify_with` has answered."""

    server: str
    tool: str | None
    verify_with: str


class CutWrite(Wire, kw_only=True):
    run: str
    call: int
    fingerprint: str
    side_effect: SideEffect
    awaits: Verification | None = None
    # It was verified, and may be sent once more.
    has_pass: bool = False


class Conversation(Wire, kw_only=True):
    # The agent's own id for it. None where no hook told it.
    session: str | None = None
    # Of the first prompt. It shows which word of the agent's command is the task.
    task_digest: str | None = None


class Handover(Wire, kw_only=True):
    # False while a gateway lives, so also where one died before it had written all that it knew.
    is_complete: bool = False
    writes: list[CutWrite] = []
    # None until a model has been called.
    conversation: Conversation | None = None
