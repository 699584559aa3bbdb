"""Reads a test gateway's ledger."""

from tests.support.gateway import Gateway


def as_settled(gateway: Gateway, **fields: object) -> dict:
    """The one tool call with these fields: its ending, and all that was learned afterwards."""
    [call] = gateway.ledger(event="call.ended", method="tools/call", **fields)
    for line in gateway.ledger(event="call.settled", call=call["call"]):
        call |= line
    return call


def what_is_known(call: dict) -> str:
    return f"`{call['work']}`" + (", late result dropped" if call.get("lateResult") else "")
