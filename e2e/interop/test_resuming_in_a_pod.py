"""The real Claude Code in a pod. The whole `local` cluster is sealed off with it, and reached by its Unix socket."""

import asyncio
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import yaml

from e2e.clusters.cluster import Cluster
from e2e.clusters.workloads import Run as ClusterRun
from e2e.clusters.workloads import ending
from e2e.interop.coding_agents import CLAUDE_CODE, PATIENCE, PROMPT, PROVIDER_PORT, Run
from e2e.interop.sealed import sealed
from e2e.interop.test_resuming import HANGS, PRICES, spec_for, turns_of
from tests.support import manual, programs
from tests.support.manifests import CURFEW
from tests.support.provider import KEY, ScriptedProvider, Turn
from tests.support.waiting import until


def the_example(files: Run, image: str) -> dict:
    """With the test's provider and repository, and its programs in place of an image's."""
    run = yaml.safe_load((programs.REPO / "examples/coding-agents/in-a-cluster.yaml").read_text())
    spec = run["spec"]
    [ours], [theirs] = spec_for(CLAUDE_CODE)["modelProviders"], spec["modelProviders"]
    spec["modelProviders"], spec["input"] = [ours | {"apiKey": theirs["apiKey"]}], PROMPT
    env = {name: value for name, value in files.environment.items() if name not in ("HOME", "MODEL_KEY")}
    subprocess.run(["git", "init", "--quiet", files.project], check=True, env=env)
    for container in spec["template"]["spec"]["containers"]:
        container |= {"image": image, "env": [{"name": name, "value": value} for name, value in env.items()]}
        container["command"] = [re.sub(r"https://\S+", str(files.project), word) for word in container["command"]]
        # The stand-in would replace these paths wherever they appear.
        container.pop("volumeMounts", None)
    return run | {"metadata": {"name": "fix"}}


async def test_the_example_keeps_its_files_and_conversation_through_an_eviction_and_a_stop(tmp_path_factory):
    files, shell = Run(tmp_path_factory.mktemp("pod")), CLAUDE_CODE.shell
    steps = [HANGS, "echo third >> log; sleep 600", "cat log"]
    turns = [Turn(f"Step {number}.", [shell(line)]) for number, line in enumerate(steps, 1)]
    provider, said = ScriptedProvider({PROMPT: [*turns, Turn("All done.")]}, PRICES), files.folder / "said"
    programs.kubernetes()
    with open(said, "w") as log:
        async with sealed(
            [sys.executable, "-m", "e2e.playground", "local"],
            {PROVIDER_PORT: provider.handle},
            env={"PATH": "/usr/bin:/bin", "HOME": str(files.home), "TMPDIR": str(files.folder / "tmp")},
            cwd=programs.REPO,
            stdout=log,
            stderr=log,
        ) as inside:
            await until(lambda: "KUBECONFIG=" in said.read_text() or inside.process.returncode, timeout=PATIENCE)
            cluster = Cluster.attach(Path(re.search(r"KUBECONFIG=(\S+)", said.read_text())[1]).parent)
            enter = ["nsenter", f"--target={inside.process.pid}", "--user", "--net", "--preserve-credentials"]
            await asyncio.to_thread(play, cluster, files, provider, enter)


def play(cluster, files, provider, enter):
    namespace, page = cluster.namespace(), "docs/coding-agents.md"
    env = {"KUBECONFIG": str(cluster.kubeconfig), "PATH": "/usr/bin"}
    _, *secret = manual.command(page, "create secret", lambda line: line.replace("$ANTHROPIC_API_KEY", KEY))
    kubectl = programs.kubernetes() / "kubectl", "--cache-dir", files.folder / "discovery"
    subprocess.run([*enter, *kubectl, *secret, "-n", namespace.name], env=env, check=True)
    (files.folder / "in-a-cluster.yaml").write_text(yaml.safe_dump(the_example(files, cluster.agent_image)))
    _, *submit = manual.command(page, "curfew submit")
    submitted = subprocess.Popen([*enter, *CURFEW, *submit, "-n", namespace.name], env=env, cwd=files.folder)

    def wait_for(run, text):
        def is_written():
            return any(text in log.read_text() for log in cluster.home.glob("pods/claims/*/*/files/shop/log"))

        run.wait(lambda status: is_written() or "completionTime" in status, PATIENCE)
        assert is_written(), namespace.logs(run.pod_name, "agent")

    first = ClusterRun(namespace, "fix")
    wait_for(first, "second")
    first.evict()
    second = first.successor()
    wait_for(second, "third")
    second.stop()
    second.finished()
    assert submitted.wait(PATIENCE) == 143
    command = [*enter, *CURFEW, "resume", second.name, "-n", namespace.name, "--input", "Finish up.", "--wait"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)

    status = second.successor().finished()
    assert (done.stdout, ending(status)) == ("All done.\n", ("Succeeded", "Completed")), done.stderr
    _, after_eviction, after_stop, _ = turns_of(provider)
    assert b"Step 1." in after_eviction.raw and b"ended (PodLost)" in after_eviction.raw
    assert all(text in after_stop.raw for text in (b"Step 1.", b"Step 2.", b"ended (StopRequested)", b"Finish up."))
    assert "second\nthird" in provider.results[-1] and "warnings" not in status
    assert Decimal(str(status["chain"]["usage"]["costUSD"])) == provider.cost_usd
