"""What each of Curfew's servers asks of its own process."""

import asyncio
import resource
import signal


def allow_open_files(wanted: int | None = None) -> None:
    """So many, or as many as the system lets it have."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, wanted or most), most))


def exit_request() -> asyncio.Event:
    """It is set by SIGTERM or Ctrl-C."""
    told_to_exit = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, told_to_exit.set)
    return told_to_exit
