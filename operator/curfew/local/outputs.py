"""The files that `curfew run` writes. None of them costs the user an earlier one, but for an old status."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from curfew.local.environments import RunFailure
from curfew.local.terminal import tell


def check_apart(ledger: str, status: str, manifests: Iterable[str]) -> None:
    """Raises RunFailure."""
    taken = {os.path.realpath(name): "a manifest" for name in manifests}
    for option, name in (("--ledger", ledger), ("--status", status)):
        path = Path(os.path.realpath(name))
        if name == "-" or name.startswith("/dev/") or (path.exists() and not path.is_file()):
            continue
        if str(path) in taken:
            raise RunFailure(f"{option}: {name} is also {taken[str(path)]}; give another path")
        taken[str(path)] = "the ledger"


@contextmanager
def open_ledger(name: str) -> Iterator[IO[bytes]]:
    """An earlier file of that name is set aside. What cannot be, such as a link, is added to. Raises RunFailure."""
    try:
        if name != "-":
            _set_aside(Path(name))
        ledger = open(os.dup(sys.stdout.fileno()) if name == "-" else name, "ab")  # noqa: SIM115
        # A device that takes nothing says so now, before any money is spent.
        os.write(ledger.fileno(), b"")
    except OSError as error:
        raise RunFailure(f"--ledger: {name} cannot be written: {error.strerror}") from error
    with ledger:
        yield ledger


def _set_aside(path: Path) -> None:
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
    earlier = path.rename(next(name for name in names if not os.path.lexists(name)))
    path.touch()
    shutil.copymode(earlier, path)
    tell(f"the earlier {path} is now {earlier}")
