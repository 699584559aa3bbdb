"""The mock model provider of the tests, the interop lane and the chaos campaign. It keeps a bill of its own.

| File | Its job |
|---|---|
| `turn.py` | What a test tells it to say, and how to misbehave |
| `script.py` | Turns for whole conversations, for real agents |
| `server.py` | HTTP, faults, and when a request is billed |
| `seen.py` | What a test finds out afterwards |
| `bill.py`, `prompts.py` | Models and prices; tokenizers and the prompt cache |
| `credentials.py` | Keys and signatures |
| `token_services.py` | The clouds' exchanges of a pod's token |
| `dialects/` | Each API's paths and words |

It counts and prices with no code of Curfew's, so that a mistake there cannot be made here too.
"""

from tests.support.provider.bill import (
    BEDROCK,
    CLAUDE,
    DEPLOYMENT,
    EMBEDDER,
    GEMINI,
    GEMINI_EMBEDDER,
    GPT,
    OPUS,
    Price,
)
from tests.support.provider.credentials import KEY, SECRETS
from tests.support.provider.script import ScriptedProvider
from tests.support.provider.seen import Seen
from tests.support.provider.server import VERTEX_ROOT, MockProvider
from tests.support.provider.turn import Turn, Use, behaviour

__all__ = [
    "BEDROCK",
    "CLAUDE",
    "DEPLOYMENT",
    "EMBEDDER",
    "GEMINI",
    "GEMINI_EMBEDDER",
    "GPT",
    "KEY",
    "OPUS",
    "SECRETS",
    "VERTEX_ROOT",
    "MockProvider",
    "Price",
    "ScriptedProvider",
    "Seen",
    "Turn",
    "Use",
    "behaviour",
]
