"""Writes a file that others may read at any moment."""

import os
from pathlib import Path

from curfew.api.wire.base import encode


def replace_file(path: Path, content: object, *, is_durable: bool = False) -> None:
    """As JSON. A reader sees the old file or the new one."""
    with open(draft := path.with_suffix(".new"), "wb") as file:
        file.write(encode(content))
        if is_durable:
            file.flush()
            os.fsync(file)
    draft.replace(path)
