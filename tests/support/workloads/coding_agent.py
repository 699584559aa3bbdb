"""Stands in for Claude Code where the real one is too heavy. It reads the same variables and files, and obeys them."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

# Apart from those of any earlier stand-in of the run.
_ids = (f"use-{os.getpid()}-{number}" for number in itertools.count(1))


class StandIn:
    def __init__(self, env):
        self.env = env
        manifest = Path(env["CLAUDE_CODE_PLUGIN_DIRS"].split(":")[0], ".claude-plugin/plugin.json")
        self.hooks = json.loads(manifest.read_text())["hooks"]

    def post(self, event, body):
        with urlopen(self.hooks[event][0]["hooks"][0]["url"], body) as response:
            return json.load(response).get("hookSpecificOutput", {})

    def hook(self, event, **fields):
        try:
            return self.post(event, json.dumps({"hook_event_name": event, **fields}).encode())
        except OSError as error:
            is_blocking = self.hooks[event][0]["hooks"][0].get("onFailure") == "block"
            return {"permissionDecisionReason": f"the hook failed: {error}"} if is_blocking else {}

    def ask(self, tool, id=None, **arguments):
        """A tool's use, with `denial` if it must not run."""
        use = {"tool_name": tool, "tool_input": arguments, "tool_use_id": id or next(_ids)}
        return use | {"denial": self.hook("PreToolUse", **use).get("permissionDecisionReason")}

    def report(self, use, result, *, failed=False):
        if failed:
            return self.hook("PostToolUseFailure", **use, error=result)
        return self.hook("PostToolUse", **use, tool_response=result)

    def use(self, tool, result="done", **arguments):
        """What the model would read of a tool that gives `result`."""
        if not (use := self.ask(tool, **arguments))["denial"]:
            self.report(use, result)
        return use["denial"] or result

    def start(self, command, env=(), **streams):
        quoted = command.replace("'", "'\"'\"'")
        line = f"true && eval '{quoted}' && pwd -P >| /dev/null"
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | streams
        prefix = self.env["CLAUDE_CODE_SHELL_PREFIX"]
        return subprocess.Popen(
            [prefix, line], env=dict(self.env) | dict(env), start_new_session=True, text=True, **streams
        )

    def bash(self, command):
        """What the model would read."""
        if (use := self.ask("Bash", command=command))["denial"]:
            return use["denial"]
        process = self.start(command)
        output, _ = process.communicate()
        output = f"Exit code {process.returncode}\n{output}" if process.returncode else output
        self.report(use, output, failed=bool(process.returncode))
        return output


def main(commands):
    agent = StandIn(os.environ)
    for command in commands:
        while (read := agent.bash(command)).startswith("the hook failed"):
            time.sleep(0.2)
        print(json.dumps({"event": "result", "command": command, "read": read}), flush=True)
    agent.hook("Stop", last_assistant_message="All done.")


if __name__ == "__main__":
    main(sys.argv[1:])
