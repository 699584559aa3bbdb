"""A model provider that answers from a script, for real agents. It keeps its own bill."""

from tests.support.provider.provider import KEY, Price, ScriptedProvider
from tests.support.provider.script import Seen, Turn, Use

__all__ = ["KEY", "Price", "ScriptedProvider", "Seen", "Turn", "Use"]
