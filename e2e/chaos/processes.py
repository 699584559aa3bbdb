"""The far end of processes in a run's pod: its stdio server, and its agent's shell commands.

Each is a line of bash that connects here. So its work is seen from outside, and its death as a closed connection.
"""

import asyncio
import json
from contextlib import suppress

from e2e.chaos.jobs import Job, Visit, answer_to, welcome
from e2e.clusters.api import Object


def stdio_command(port: int) -> list[str]:
    return ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&0 >&3 & exec cat <&3"]


def shell_command(port: int) -> str:
    """The request is in a variable, so that all commands have one text.

    It prints all that comes, and fails unless the tool succeeded.
    """
    return (
        f'exec 3<>/dev/tcp/127.0.0.1/{port}; echo "$REQUEST" >&3; '
        "while read -r line <&3; do echo $line; last=$line; done; [[ $last == *isError??\\ false* ]]"
    )


async def serve_process(visits: list[Visit], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def send(messages: list[Object], times: int = 1) -> bool:
        if is_open := not writer.is_closing():
            writer.write("".join(f"{json.dumps(one)}\n" for one in messages).encode() * times)
        return is_open

    jobs: dict[object, Job] = {}
    with suppress(ConnectionError):
        while (line := await reader.readline()).endswith(b"\n"):
            match message := json.loads(line):
                case {"method": "initialize"}:
                    await send([welcome(message)])
                case {"method": "ping"}:
                    await send([answer_to(message, {})])
                case {"method": "notifications/cancelled", "params": {"requestId": id}} if id in jobs:
                    jobs[id].cancel()
                case {"method": "tools/call" | "shell" as method, "id": id}:
                    visits.append(visit := Visit.of(message, "shell" if method == "shell" else "stdio"))
                    jobs[id] = Job(visit, message, send, drop=writer.close)
                    if method == "shell":
                        jobs[id].work.add_done_callback(lambda _: writer.close())
    writer.close()
    for job in jobs.values():
        job.kill()
