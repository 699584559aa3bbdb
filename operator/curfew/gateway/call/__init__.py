"""Drives each call through its table of states: its admission, its clocks and its one ending. Knows no protocol."""

from curfew.gateway.call.call import Call
from curfew.gateway.call.calls import Calls

__all__ = ["Call", "Calls"]
