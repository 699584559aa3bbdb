"""`curfew run` as a process, with a scripted agent."""

import asyncio
import fcntl
import json
import os
import subprocess
import termios

import psutil
from click.testing import CliRunner

from curfew.cli import main
from tests.support.manifests import BARE_ENV, CURFEW, ROOT, own_folders, write_manifest
from tests.support.processes import with_word
from tests.support.waiting import PATIENCE, matching

PRELUDE = """
import json, os, signal, subprocess, sys, time, urllib.request
def call(tool="work", server="TOOLS", **arguments):
    body = json.dumps({"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}).encode()
    return urllib.request.urlopen(os.environ[f"CURFEW_MCP_{server}_URL"], body).read()
"""
# Outlives both SIGTERM and its gateway, and has a daemon.
STUBBORN = """
signal.signal(15, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"], start_new_session=True)
try: call()
finally: time.sleep(600)
"""


def commands_for(folder):
    """`curfew`, in this process and with no cluster, for the runs that were started in a folder."""
    env = own_folders(folder) | {"HOME": str(folder), "KUBECONFIG": None, "KUBERNETES_SERVICE_HOST": None}
    return lambda *arguments: CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)


def listed(folder):
    return json.loads(commands_for(folder)("list", "--all", "-o", "json").stdout)


class Run:
    def __init__(self, folder, document, arguments, env, terminal=None, under=(), verb="run"):
        """`under` is a command that starts `curfew run`. To resume, `document` is a run's name."""
        self._folder = folder
        file = write_manifest(folder / "run.yaml", document) if isinstance(document, dict) else document
        with open(folder / "out", "w") as out, open(folder / "err", "w") as err:
            self.process = psutil.Popen(
                [
                    *under,
                    *CURFEW,
                    verb,
                    file,
                    "--ledger",
                    folder / "ledger",
                    "--status",
                    folder / "status",
                    *arguments,
                ],
                env=BARE_ENV | {"TMPDIR": str(folder)} | own_folders(folder) | env,
                stdin=terminal or subprocess.DEVNULL,
                stdout=out,
                stderr=terminal or err,
                preexec_fn=terminal and (lambda: (os.setsid(), fcntl.ioctl(0, termios.TIOCSCTTY))),
                cwd=ROOT,
            )

    async def exit_code(self):
        code = await asyncio.to_thread(self.process.wait, 2 * PATIENCE)
        assert "Traceback" not in self.read("err"), self.read("err")
        return code

    def read(self, name):
        return (self._folder / name).read_text()

    def status(self):
        return json.loads(self.read("status"))

    def ledger(self, **fields):
        return matching(map(json.loads, self.read("ledger").splitlines()), **fields)

    def gateway(self):
        return with_word("gateway", self.process.children())[0]
