"""The codes that status, ledger and errors share."""

from enum import StrEnum
from typing import Self

# The exit code of a command, or of a preset's launcher, that fails by itself and not through its agent.
OWN_FAILURE = 125


class Code(StrEnum):
    """A newer gateway may send one that this program lacks, as after a rollback. It is carried as its text."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_ = unknown._value_ = value
        return unknown


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    STOPPED = "Stopped"

    @property
    def is_under_way(self) -> bool:
        """Nothing has begun to end the run."""
        return self in (Phase.PENDING, Phase.RUNNING)

    @property
    def is_final(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.FAILED, Phase.STOPPED)


class Reason(Code):
    # Why a run ends. Its calls are cancelled under the same code.
    COMPLETED = "Completed"
    AGENT_FAILED = "AgentFailed"
    GATEWAY_FAILED = "GatewayFailed"
    GATEWAY_BYPASSED = "GatewayBypassed"
    FENCE_NOT_ENFORCED = "FenceNotEnforced"
    POD_LOST = "PodLost"
    REJECTED = "Rejected"
    STOP_REQUESTED = "StopRequested"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    TOOL_CALLS_EXHAUSTED = "ToolCallsExhausted"
    TOKENS_EXHAUSTED = "TokensExhausted"
    COST_EXHAUSTED = "CostExhausted"
    IDLE = "Idle"
    # The agent exited 0, but only after its tools were cut or refused.
    WRAPPED_UP = "WrappedUp"
    # Also why one call is refused, before it comes to that.
    LOOPING = "Looping"
    PARENT_ENDED = "ParentEnded"
    # The gateway is shut down without being told why: the agent exited, or the pod is going.
    RUN_ENDED = "RunEnded"
    # Why a run is held, where no limit is exhausted.
    HOLD_REQUESTED = "HoldRequested"
    # Why one call ends while its run goes on.
    TOTAL_TIMEOUT = "TotalTimeout"
    IDLE_TIMEOUT = "IdleTimeout"
    WRAP_UP = "WrapUp"
    AGENT_CANCELLED = "AgentCancelled"
    MAX_CALLS_REACHED = "MaxCallsReached"
    RETRY_BLOCKED = "RetryBlocked"
    OVERLOADED = "Overloaded"
    UNMETERED = "Unmetered"
    NOT_ALLOWED = "NotAllowed"
    UNREACHABLE = "Unreachable"
    CONNECTION_LOST = "ConnectionLost"
    GATEWAY_RESTARTED = "GatewayRestarted"
    BAD_ANSWER = "BadAnswer"
    SERVER_ERROR = "ServerError"
    DENIED = "Denied"
    APPROVAL_TIMEOUT = "ApprovalTimeout"
    # It needs approval, and nobody could be shown all of it.
    CANNOT_BE_SHOWN = "CannotBeShown"


RUN_REASONS = (
    Reason.COMPLETED,
    Reason.AGENT_FAILED,
    Reason.GATEWAY_FAILED,
    Reason.GATEWAY_BYPASSED,
    Reason.FENCE_NOT_ENFORCED,
    Reason.POD_LOST,
    Reason.REJECTED,
    Reason.STOP_REQUESTED,
    Reason.DEADLINE_EXCEEDED,
    Reason.TOOL_CALLS_EXHAUSTED,
    Reason.TOKENS_EXHAUSTED,
    Reason.COST_EXHAUSTED,
    Reason.IDLE,
    Reason.WRAPPED_UP,
    Reason.LOOPING,
    Reason.PARENT_ENDED,
)


class Kind(Code):
    TOOL = "Tool"
    MODEL = "Model"
    REQUEST = "Request"


class Outcome(Code):
    """Why the agent stopped waiting."""

    COMPLETED = "Completed"
    TOOL_ERROR = "ToolError"
    PROTOCOL_ERROR = "ProtocolError"
    UPSTREAM_LOST = "UpstreamLost"
    TIMED_OUT = "TimedOut"
    CANCELLED = "Cancelled"
    REFUSED = "Refused"


class Clock(Code):
    TOTAL = "Total"
    IDLE = "Idle"
    RUN = "Run"


class Work(Code):
    """What the server was seen to do."""

    NOT_STARTED = "NotStarted"
    COMPLETED = "Completed"
    STOPPED = "Stopped"
    UNKNOWN = "Unknown"


class SideEffect(Code):
    NONE = "None"
    APPLIED = "Applied"
    UNKNOWN = "Unknown"


class Semantics(StrEnum):
    READ_ONLY = "ReadOnly"
    IDEMPOTENT = "Idempotent"
    NON_IDEMPOTENT = "NonIdempotent"


class ApprovalMode(StrEnum):
    REQUIRED = "Required"


class OnExhausted(StrEnum):
    STOP = "Stop"
    FINISH = "Finish"
    HOLD = "Hold"


class ModelAPI(StrEnum):
    OPENAI = "OpenAI"
    ANTHROPIC = "Anthropic"
    GEMINI = "Gemini"
    BEDROCK = "Bedrock"


class PresetName(StrEnum):
    CLAUDE_CODE = "ClaudeCode"
    CODEX = "Codex"
    GEMINI_CLI = "GeminiCLI"


class Transport(StrEnum):
    STREAMABLE_HTTP = "StreamableHTTP"
    SSE = "SSE"


class TemplateKind(Code):
    NAMESPACED = "AgentRunTemplate"
    CLUSTER = "ClusterAgentRunTemplate"


class ActionKind(Code):
    CREATED = "Created"
    STOPPED = "Stopped"
    HELD = "Held"
    RELEASED = "Released"
    EXTENDED = "Extended"
    LOWERED = "Lowered"
    APPROVED = "Approved"
    DENIED = "Denied"
    # A person's word on a cut write.
    APPLIED = "Applied"
    NOT_APPLIED = "NotApplied"
