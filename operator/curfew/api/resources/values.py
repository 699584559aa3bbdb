"""Values that are written out or taken from a Secret, shaped like a container's env."""

from typing import Annotated

from pydantic import Field

from curfew.api.resources.base import Model, ObjectName, Rule, text_like

_KEY = r"[.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*"
Key = Annotated[str, *text_like(_KEY, 253, "must be letters, digits, '-', '_' and '.'")]


class KeyRef(Model):
    name: ObjectName
    """The object's name, in the run's namespace."""
    key: Key
    """The key in its data."""


class SecretSource(Model):
    secret_key_ref: KeyRef
    """A key of a Secret. `curfew run` reads the environment variable of the key's name."""


class NamedValue(Model):
    name: str
    value: Annotated[str, Field(max_length=8192)] | None = None
    """The value, as written."""
    value_from: SecretSource | None = None
    """Where the value comes from."""

    rules = (
        Rule(
            "needs either value or valueFrom",
            "has(self.value) != has(self.valueFrom)",
            lambda item: (item.value is None) != (item.value_from is None),
        ),
    )


class EnvVar(NamedValue):
    name: Annotated[str, *text_like("[-._a-zA-Z][-._a-zA-Z0-9]*", 253, "must be a variable's name")]
    """The variable's name."""


class Header(NamedValue):
    name: Annotated[str, *text_like("[-_.a-zA-Z0-9]+", 128, "must be an HTTP header's name")]
    """The header's name."""
    value: Annotated[str, *text_like(r"[^\x00-\x08\x0a-\x1f\x7f]*", 4096, "must be one line of text")] | None = None
    """The value, as written."""
