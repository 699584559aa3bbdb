"""The base of what Curfew's programs write to each other.

Readers ignore fields they do not know, and a field added later needs a default: that keeps old ledgers
readable and an old gateway working under a newer controller. These are msgspec structs because the
gateway writes several for each call.
"""

import msgspec

encode = msgspec.json.Encoder(decimal_format="number").encode


def _json_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.upper() if word in ("uid", "usd") else word.title() for word in rest)


class Wire(msgspec.Struct, kw_only=True, omit_defaults=True, rename=_json_name):
    pass
