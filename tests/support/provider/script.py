"""A provider that leads real agents through whole conversations."""

from collections.abc import Callable, Iterable, Mapping

from tests.support.provider.bill import Price
from tests.support.provider.prompts import typical
from tests.support.provider.seen import Seen
from tests.support.provider.server import MockProvider
from tests.support.provider.turn import Turn

_DONE = Turn("Done.")

# A function gets the request that it is to answer.
Turns = Iterable[Turn | Callable[[Seen], Turn]]


class ScriptedProvider(MockProvider):
    """`script` has the turns of each conversation, under words of its prompt. Each request takes the next, a retry too.

    A request that offers no tools, such as one for a title, takes none. `prices` are by a model's name or glob.
    """

    def __init__(self, script: Mapping[str, Turns], prices: Mapping[str, Price] | None = None) -> None:
        super().__init__(prices or {"*": Price()}, typical)
        self._script = {words: iter(turns) for words, turns in script.items()}
        # By the call's id. Ids sort in the order of their making.
        self._results: dict[str, str] = {}

    @property
    def results(self) -> list[str]:
        """What the model read of each tool call."""
        return [text for _, text in sorted(self._results.items())]

    def turn_for(self, seen: Seen) -> Turn:
        self._results |= seen.dialect.results(seen.body)
        said = seen.dialect.user_text(seen.body)
        # The last, since a sub-agent may inherit its parent's conversation.
        words = max(self._script, key=said.rfind, default=None)
        offers_tools = seen.dialect.tools(seen.body) or b'"additional_tools"' in seen.raw
        if words is None or words not in said or not offers_tools:
            return _DONE
        seen.conversation = words
        turn = next(self._script[words], _DONE)
        return turn if isinstance(turn, Turn) else turn(seen)
