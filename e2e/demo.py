"""`make demo`: the example run on a throwaway local cluster, one kubectl command at a time."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from rich.console import Console

from e2e import clusters
from e2e.clusters.cluster import Cluster
from e2e.clusters.workloads import Run
from tests.support.daemon import Daemon, free_port
from tests.support.polling import until
from tests.support.programs import CACHE, REPO

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
DATABASE = CACHE / "demo.db"
CUT_CALLS = '{range .status.unresolvedCalls[*]}{.tool}: {.outcome}, side effect {.sideEffect}{"\\n"}{end}'


def say(*lines: str) -> None:
    console.print("".join(f"\n# {line}" for line in lines), style="bold cyan")


def show(cluster: Cluster) -> None:
    def kubectl(command: str, expect: str = "") -> None:
        console.print(f"$ kubectl {command}", style="bold")
        output = cluster.kubectl(*shlex.split(command))
        console.print(output.rstrip())
        if expect not in output:
            sys.exit(f"The demo went wrong: that should have shown {expect!r}")

    run = Run(cluster.namespace("default"), "research")

    say("A tool server, on the official MCP SDK, and a run whose agent calls its four tools in turn.")
    kubectl("apply -k examples/tools")
    kubectl("wait pod/research-tools --for=condition=Ready --timeout=2m")
    kubectl("apply -f examples/research.yaml")
    run.wait(lambda status: status["usage"]["lateResults"] and status["usage"]["toolCalls"] == 4)
    kubectl("get agentruns", expect="Running")

    say(
        "`search` hung, and hit its idle clock. `export_pages` kept reporting progress, and hit its total clock.",
        "`send_invoice` answered too late, so its result was dropped. This is what the agent was told.",
    )
    kubectl(f"logs {run.pod_name}", expect="send_invoice")

    say("`crawl` is still in flight. Stop the run.")
    kubectl('annotate agentrun research curfew.dev/stop="wrong dataset"')
    run.finished()
    kubectl("get agentruns", expect="StopRequested")

    say("The tool server's handlers were cancelled, and heard why.")
    until(lambda: "wrong dataset" in run.namespace.logs("research-tools"), "the tool server's log")
    kubectl("logs research-tools")

    say("The status lists the calls that were cut and may have had an effect.")
    kubectl(f"get agentrun research -o jsonpath='{CUT_CALLS}'", expect="crawl: Cancelled")

    say("The pod's logs stay. The gateway's are the ledger, which `curfew timeline` draws.")
    console.print("$ curfew timeline research", style="bold")
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    subprocess.run([sys.executable, "-m", "curfew", "timeline", "research"], env=environment, check=True)


def show_and_keep(cluster: Cluster, database: Path) -> None:
    """The archive runs on this machine, so that its database outlasts the cluster."""
    for file in database.parent.glob(f"{database.name}*"):
        file.unlink()
    options = f"--database={database}", "--namespace=default", f"--listen=127.0.0.1:{free_port()}"
    command = "env", f"KUBECONFIG={cluster.kubeconfig}", sys.executable, "-m", "curfew", "archive", *options
    with Daemon(cluster.home / "demo-archive.log", *command, stop_with=signal.SIGTERM):
        show(cluster)


def main() -> int:
    say("Starting a Kubernetes control plane on loopback, and installing the chart. The first time, it is downloaded.")
    try:
        with chdir(REPO), clusters.up("local") as cluster:
            show_and_keep(cluster, DATABASE)
    except KeyboardInterrupt:
        return 130
    say(
        "The cluster is gone. `make cluster` keeps one up for you to try.",
        "The archive has kept the run. To open its page:",
    )
    console.print(f".venv/bin/curfew ui --database {DATABASE.relative_to(REPO)}", style="bold")
    return 0


if __name__ == "__main__":
    sys.exit(main())
