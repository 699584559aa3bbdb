"""What the Python servers share. Each is started as `SERVER FOLDER stdio|http`.

A call of `work` leaves `<tag>.started` in the folder, and runs until `<tag>.released` appears there.
Then it leaves `<tag>.finished`, or `<tag>.stopped` if it was cancelled before.
"""

import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import anyio
import uvicorn

FOLDER, TRANSPORT = Path(sys.argv[1]), sys.argv[2]


async def work(tag: str) -> str:
    """Runs until it is released."""
    with _marked(tag) as is_released:
        while not is_released():
            await anyio.sleep(0.05)
    return f"the result of {tag}"


def work_synchronously(tag: str) -> str:
    """Runs until it is released, and never yields."""
    with _marked(tag) as is_released:
        while not is_released():
            time.sleep(0.05)
    return f"the result of {tag}"


@contextmanager
def _marked(tag):
    (FOLDER / f"{tag}.started").touch()
    try:
        yield (FOLDER / f"{tag}.released").exists
    except BaseException:
        (FOLDER / f"{tag}.stopped").touch()
        raise
    (FOLDER / f"{tag}.finished").touch()


def listen(app):
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
