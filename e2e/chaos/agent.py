"""The campaign's agent: it acts out STEM.story, obeys cue files, and keeps its own record in STEM.agent.

It needs only the standard library, so that `python -S` starts it in a few milliseconds.
"""

import itertools
import json
import os
import re
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException

STEM = sys.argv[1]
GATEWAY = os.environ["CURFEW_MCP_CURFEW_URL"].split("/")[2]
REVISION = "2025-11-25"
# All that a server sends for a call bears the call's name and the time of sending.
STAMP = re.compile(rb"stamp ([\w.-]+) (\d+\.\d+)")
MODEL_ERROR_REASON = re.compile(rb'"(?:code|reason|curfewReason)":"([A-Z]\w+)"')
STALL = 4
# By a command's manner: that of another with the same text, which comes between its hook and its start.
OVERTAKERS = {"meet a twin": "wait", "meet a job": "job"}

record = os.open(f"{STEM}.agent", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
numbers = itertools.count(1)
sessions = {}
broke, wrapping_up = threading.Event(), threading.Event()


def note(event, **fields):
    os.write(record, json.dumps({"event": event, "time": time.time(), **fields}).encode() + b"\n")
    reason = fields.get("reason") or ""
    if reason.endswith("Exhausted"):
        broke.set()
    if reason == "WrapUp":
        wrapping_up.set()


def leave(code):
    note("exit", code=code)
    os._exit(code)


def spawn(job, *args):
    thread = threading.Thread(target=job, args=args, daemon=True)
    thread.start()
    return thread


def send(server, body=None, path=None):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection, method = HTTPConnection(GATEWAY), "POST" if body else "GET"
    connection.request(method, path or f"/mcp/{server}", body and json.dumps(body), headers | sessions.get(server, {}))
    return closing(connection)


def rpc(method, params, **more):
    return {"jsonrpc": "2.0", "method": method, "params": params, **more}


def initialize(server):
    hello = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "chaos", "version": "1"}}
    with suppress(OSError, HTTPException), send(server, rpc("initialize", hello, id=0)) as connection:
        response = connection.getresponse()
        if b"serverInfo" in response.read():
            session = response.getheader("Mcp-Session-Id")
            sessions[server] = {"MCP-Protocol-Version": REVISION} | ({"Mcp-Session-Id": session} if session else {})


def request_for(name, tool, manner, repeats):
    meta = {"chaos/call": name}
    if tool == "read":
        return rpc("resources/read", {"uri": "chaos://pulse", "_meta": meta}, id=name)
    meta |= {"progressToken": name} | ({"dev.curfew/timeoutMs": 3_600_000} if manner == "ask for more time" else {})
    return rpc("tools/call", {"name": tool, "arguments": {"call": repeats or name}, "_meta": meta}, id=name)


def call(server, tool, manner="wait", delay=0, repeats=None):
    time.sleep(delay)
    name = f"{story['name']}.{next(numbers)}"
    note("sent", call=name, server=server, tool=tool, manner=manner)
    if manner == "double":
        spawn(call, server, tool, "wait", 0.2, name)
    request = request_for(name, tool, manner, repeats)
    with suppress(OSError, HTTPException):
        if server in story["requests"]:
            path, body = json.loads(json.dumps(story["requests"][server]).replace("MODEL", f"{tool}_{name}"))
            converse(server, body, name, manner, path)
        elif server == "shell":
            run_command(request, name, tool, manner)
        elif server == "tasks":
            follow_task(request, name, manner)
        else:
            converse(server, request, name, manner)
    note("closed", call=name)
    if manner == "retry":
        call(server, tool, repeats=name)


def converse(server, request, name, manner, path=None):
    with send(server, request, path) as connection:
        time.sleep({"stall": STALL, "cancel": 1, "hang up": 1}.get(manner, 0))
        if manner == "hang up":
            return note("gave up", call=name)
        if manner == "cancel":
            give_up(server, name)
        return read(connection.getresponse(), name)


def give_up(server, name):
    note("gave up", call=name)
    with suppress(OSError, HTTPException), send(server, rpc("notifications/cancelled", {"requestId": name})) as sent:
        sent.getresponse()


def follow_task(request, name, manner):
    request["params"]["task"] = {}
    if task := converse("tasks", request, name, "wait"):
        note("task", call=name)
        if manner == "cancel":
            time.sleep(1)
            note("gave up", call=name)
            with send("tasks", rpc("tasks/cancel", {"taskId": task}, id=f"{name}/cancel")) as cancellation:
                cancellation.getresponse()
        converse("tasks", rpc("tasks/result", {"taskId": task}, id=f"{name}/result"), name, "wait")


def run_command(request, name, tool, manner):
    """As Claude Code does: a hook, the command inside the preset's wrapper, and a hook again."""
    command = "trap '' TERM; " * (tool == "stubborn") + story["command"]
    if denial := (use := coder.ask("Bash", name, command=command, run_in_background=manner == "job"))["denial"]:
        if "budget." in denial and "wrapUp" not in denial:
            broke.set()
        return
    if manner in OVERTAKERS:
        spawn(call, "shell", "answer", OVERTAKERS[manner])
        time.sleep(0.5)
    process = coder.start(command, {"REQUEST": json.dumps(request | {"method": "shell"})})
    output, _ = process.communicate()
    coder.report(use, output[-200:] or "nothing", failed=bool(process.returncode))


def delegate(sub_agent, delay=0):
    time.sleep(delay)
    template = sub_agent["name"]
    name = f"{story['name']}.{template}"
    note("sent", call=name, server="team", tool=template, manner="wait")
    cues[f"cancel-{template}"] = lambda: give_up("team", name)
    with suppress(OSError, HTTPException):
        request = rpc("tools/call", {"name": template, "arguments": {"input": name}}, id=name)
        converse("team", request, name, "wait")
    note("closed", call=name)
    note(f"done with {template}")


def delegate_all(*, last_minute):
    chosen = [one for one in story["children"] if one["is_sub_agent"] and one["is_last_minute"] == last_minute]
    for place, sub_agent in enumerate(chosen):
        spawn(delegate, sub_agent, 0.3 * place)
    if last_minute:
        note("delegating")


def give_output():
    """It is the input, so that the caller can tell whose it is."""
    report = {"achieved": True, "summary": "done", "output": os.environ["CURFEW_INPUT"]}
    request = rpc("tools/call", {"name": "report_result", "arguments": report}, id=0)
    with suppress(OSError, HTTPException), send("curfew", request) as connection:
        if b"done" in connection.getresponse().read():
            note("gave output")


def read(response, name):
    """To the very end of the stream, so that anything after the answer is seen too. Returns a new task's id."""
    newest, answered, task = None, False, None
    try:
        for line in response:
            newest = STAMP.search(line) or newest
            if b'"id"' in line and b'"jsonrpc"' in line:
                answered, task = True, take_answer(json.loads(line.removeprefix(b"data:")), name)
            elif answered and line.startswith(b"data:"):
                note("more after the answer", call=name)
            elif b"Curfew: call" in line and (reason := MODEL_ERROR_REASON.search(line)):
                answered = True
                note("answer", call=name, reason=reason[1].decode())
    finally:
        if newest:
            note("heard", call=newest[1].decode(), sent=float(newest[2]))
    return task


def take_answer(answer, name):
    result = answer.get("result", {})
    if "task" in result:
        return result["task"]["taskId"]
    ending = (result.get("_meta") or answer.get("error", {}).get("data") or {}).get("dev.curfew/call")
    if not ending:
        outcome = "ProtocolError" if "error" in answer else "ToolError" if result.get("isError") else "Completed"
        text = "".join(part["text"] for part in result.get("content", []))
        return note("answer", call=name, outcome=outcome, reason=None, text=text[:200])
    if ending["method"] == "tasks/result":  # asked once the task had ended, it is a call of its own
        return note("no result", reason=ending.get("reason"))
    return note("answer", call=name, outcome=ending["outcome"], reason=ending.get("reason"))


def listen():
    """The session's own stream is another way for an ended call's messages to get through."""
    while True:
        with suppress(OSError, HTTPException), send("sessions") as connection:
            for line in connection.getresponse():
                if stamp := STAMP.search(line):
                    note("heard", call=stamp[1].decode(), sent=float(stamp[2]))
        time.sleep(1)


def pulse():
    """A call that costs nothing, so that there is always a new one to refuse."""
    for server in itertools.cycle(("sessions", "stateless")):
        call(server, "read", delay=0.7)


def wrap_up():
    wrapping_up.wait()
    time.sleep(0.3)  # the checker passes over calls that are sent on the very edge
    for server in story["servers"]:
        spawn(call, server, "answer")
    call("sessions", "tidy")


def spend():
    def until_refused():
        for _ in range(story["limits"][0]):
            if broke.is_set():
                return
            call(story["spends_on"], "answer", delay=0.1)
        leave(0)  # four times its budget is proof enough

    for thread in [spawn(until_refused) for _ in range(4)]:
        thread.join()
    note("broke")


def act():
    tool_servers = [server for server in story["servers"] if server not in story["requests"]]
    for server in tool_servers + ["team"] * any(child["is_sub_agent"] for child in story["children"]):
        while server != "shell" and server not in sessions:
            initialize(server)
            time.sleep(0.05)
    if story["is_sub_agent"]:
        give_output()
    delegate_all(last_minute=False)
    for server in tool_servers:
        spawn(call, server, "chatter" if server == "shell" else "hold")
    for job in listen, pulse, wrap_up:
        spawn(job)
    errands = [spawn(call, *errand.values()) for errand in story["errands"]]
    note("under way")
    for errand in errands:
        errand.join()
    note("errands done")


is_restart = os.fstat(record).st_size > 0
note("started")
if is_restart:
    leave(0)
with open(f"{STEM}.story") as file:
    story = json.load(file)
signal.signal(signal.SIGTERM, lambda *_: None if story["ignores_sigterm"] else leave(143))
if "shell" in story["servers"]:
    sys.path.append(os.path.join(os.path.dirname(__file__), "..", "..", "tests", "support", "workloads"))
    from coding_agent import StandIn

    coder = StandIn(os.environ)
    # No model asks for these commands, so they go as a user's own. Else the run would end as GatewayBypassed.
    coder.hook = partial(coder.hook, original_request_name="story")
cues = {"spend": spend, "delegate": lambda: delegate_all(last_minute=True), "exit": lambda: leave(story["exit_code"])}
spawn(act)
while True:
    note("alive")
    for cue in [cue for cue in list(cues) if os.path.exists(f"{STEM}.{cue}")]:
        spawn(cues.pop(cue))
    time.sleep(0.3)
