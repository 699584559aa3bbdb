from tests.support.provider import KEY, Price, ScriptedProvider, Seen, Turn, Use

__all__ = ["KEY", "Price", "ScriptedProvider", "Seen", "Turn", "Use"]
