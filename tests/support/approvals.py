"""A person who answers a gateway's waiting calls, as the controller passes that on."""

import json

ANSWERS_ANNOTATION = "curfew.dev/answers"


def answers(*approved, denied=(), reason="", by=None, applied=(), not_applied=()):
    """`approved` and `denied` are waiting calls, as the state lists them. The others are calls' numbers."""
    approvals = {one["id"]: {"isApproved": True, "by": by} for one in approved}
    approvals |= {one["id"]: {"isApproved": False, "reason": reason, "by": by} for one in denied}
    resolutions = {call: {"isApplied": call in applied, "by": by} for call in (*applied, *not_applied)}
    return {ANSWERS_ANNOTATION: json.dumps({"approvals": approvals, "resolutions": resolutions})}


async def waiting(gateway, count=1):
    """The listed calls, once just so many wait."""
    state = await gateway.state_where(lambda state: state.get("pendingApprovalCount", 0) == count)
    return state.get("pendingApprovals", [])
