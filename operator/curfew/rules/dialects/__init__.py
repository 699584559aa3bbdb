"""All that differs between model APIs. A dialect is the module that is named after its `ModelAPI`.

They are rules, and not part of the gateway, since the controller needs them for an agent's variables.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from curfew.api.wire.plan import ProviderPlan

if TYPE_CHECKING:
    from curfew.rules.dialects.base import Dialect


def dialect_of(provider: ProviderPlan) -> "Dialect":
    dialect: type[Dialect] = import_module(f"{__name__}.{provider.api.lower()}").DIALECT
    return dialect(provider)
