"""Processes, any of which may exit between two looks at it."""

from contextlib import suppress

import psutil


def is_gone(process):
    """A zombie counts: in a container nobody may be there to reap it."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def with_word(word, processes):
    """Those with this word in their command."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if word in process.cmdline():
                found.append(process)
    return found


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
