"""The keeper is a local agent's parent, and does for it what a container does. Arguments: CHANNEL [VIEW [DOOR]]

With a view of the files, as JSON, it is process 1 of new namespaces. With a door, it has no network either, and
sends two listening sockets of its own loopback out through that, for the gateway. Each message on the channel is a
line of JSON:

1. It sends null when it is ready, or why there can be no namespaces.
2. It gets the command and its environment. It sends null, or why that cannot be started.
3. It gets signals for the agent's process group, and sends the agent's return code.
4. The channel closes, as it also does when `curfew run` is killed. All of the agent's processes then end.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from curfew.local import linux

# A process that the kernel holds, or that belongs to another user, is given up after this long.
_END_TIMEOUT = 5.0


def _keep(channel: socket.socket, view: str | None = None, door: str | None = None) -> None:
    try:
        if view:
            _become_process_one(channel, view, door)
    except OSError as error:
        return _send(channel, error.strerror)
    linux.adopt_orphans()
    linux.keep_memory_private()
    _send(channel, None)
    messages = map(json.loads, channel.makefile())
    if not (start := next(messages, None)):
        return None
    try:
        agent = subprocess.Popen(start["command"], env=start["env"], start_new_session=True)
    except (OSError, ValueError) as error:
        return _send(channel, str(getattr(error, "strerror", error)))
    _send(channel, None)
    threading.Thread(target=_reap, args=(channel, agent.pid), daemon=True).start()
    with suppress(ConnectionError):
        for signal_number in messages:
            linux.signal_group(agent.pid, signal_number)
    linux.signal_group(agent.pid, signal.SIGKILL)
    # When process 1 exits, the kernel ends the rest.
    given_up = time.monotonic() + _END_TIMEOUT
    while not view and linux.kill_children() and time.monotonic() < given_up:
        time.sleep(0.005)
    os._exit(0)


def _become_process_one(channel: socket.socket, view: str, door: str | None) -> None:
    linux.enter_namespaces()
    if process_one := os.fork():
        channel.close()
        os.waitpid(process_one, 0)
        os._exit(0)
    if door:
        linux.leave_the_network()
        with socket.socket(fileno=int(door)) as outside, _listener() as first, _listener() as second:
            socket.send_fds(outside, [b"\n"], [first.fileno(), second.fileno()])
    linux.hide_the_outside(*json.loads(view))
    # Process 1 gets from its own namespace only the signals that it handles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))


def _reap(channel: socket.socket, agent: int) -> None:
    """A daemon that has exited looks alive to `kill -0` until it is reaped."""
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == agent:
                _send(channel, os.waitstatus_to_exitcode(status))


def _send(channel: socket.socket, message: object) -> None:
    with suppress(ConnectionError):
        channel.sendall(json.dumps(message).encode() + b"\n")


if __name__ == "__main__":
    with suppress(ConnectionError):
        _keep(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2:])
