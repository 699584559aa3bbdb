"""Which of Curfew's files an agent with namespaces has: its own preset's, and the user's settings to read."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from curfew.local.keeper import FileView
from curfew.local.records.settings import settings_files, settings_folder
from curfew.local.records.store import Store


@contextmanager
def agent_view(store: Store) -> Iterator[FileView]:
    # If it were missing, the agent could make it.
    with suppress(OSError):
        settings_folder().mkdir(parents=True, exist_ok=True)
    # A file there may be a link into the user's dotfiles.
    settings = [str(path) for path in (settings_folder(), *settings_files()) if os.path.exists(path)]
    shared = _folder_of_all_runs()
    with tempfile.TemporaryDirectory(prefix="curfew-", dir=shared or _plain_temporary_folder()) as own:
        yield FileView([str(store.root), *filter(None, [shared])], own, settings)


def _folder_of_all_runs() -> str | None:
    """One folder can be hidden with the runs that start later. A run within a run must go on seeing the outer one's."""
    folder = Path(_plain_temporary_folder(), f"curfew-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    found = folder.lstat()
    is_ours = (found.st_uid, found.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700)
    return str(folder) if is_ours and "CURFEW_RUN" not in os.environ else None


def _plain_temporary_folder() -> str:
    """A preset's paths go into variables that agents split at ` -` or `:`, or in which bash expands `$`."""
    return own if re.fullmatch(r"[\w./+-]+", own := tempfile.gettempdir()) else "/tmp"
