"""Each command that the page shows, as Chromium copies it and a shell runs it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from e2e.archive.conftest import is_whole
from e2e.clusters.workloads import Run, ending
from tests.support import programs
from tests.support.browser import launch_options
from tests.support.polling import until
from tests.support.teams import run_from, template_of

pytestmark = [pytest.mark.local, pytest.mark.parametrize("archive", ["sqlite"], indirect=True)]


class Person:
    def __init__(self, page, kubeconfig):
        path = os.pathsep.join([str(Path(sys.executable).parent), str(programs.kubernetes()), os.defpath])
        self._page, self._env = page, {"PATH": path, "KUBECONFIG": str(kubeconfig), "HOME": str(kubeconfig.parent)}

    def shell(self, command):
        return subprocess.run(command, shell=True, env=self._env, capture_output=True, text=True)

    def reads(self, holds, run=None):
        """The overview or the run's page, once its text `holds`."""
        uid = run and run.namespace.get("agentruns", run.name)["metadata"]["uid"]

        def look():
            self._page.goto(f"/runs/{uid}" if run else "/")
            return holds(self._page.locator("main").inner_text())

        until(look, lambda: f"another page than:\n{self._page.locator('main').inner_text()}")

    def copies(self, words, run=None):
        self.reads(lambda text: words in text, run)
        self._page.get_by_role("button", name=words).click()
        self._page.get_by_role("status").get_by_text(words).wait_for()
        return self._page.evaluate("navigator.clipboard.readText()")

    def runs(self, words, run=None):
        done = self.shell(self.copies(words, run))
        assert done.returncode == 0, done.stderr


@pytest.fixture
def person(archive, cluster):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**launch_options())
        page = browser.new_page(base_url=archive.url, permissions=["clipboard-read", "clipboard-write"])
        yield Person(page, cluster.kubeconfig)
        browser.close()


def test_a_held_run_from_a_template_goes_on(archive, person, namespace, tools):
    run, budget = Run(namespace, "run"), {"timeout": "10m", "toolCalls": 1, "onExhausted": "Hold"}
    namespace.apply(template_of(run.manifest("call('echo'); call('echo')", budget=budget, toolServers=[tools.entry()])))
    namespace.create("agentruns", run_from("coder"))
    refused = person.shell(person.copies("curfew extend").removesuffix("--exceed-template"))
    assert (refused.returncode, "give `curfew extend` --exceed-template" in refused.stderr) == (1, True)

    person.runs("curfew extend")

    assert run.finished()["phase"] == "Succeeded"
    document = archive.curfew.json("timeline", run.name, holds=is_whole)
    assert ([hold["resumed"] for hold in document["holds"]], document["budget"]) == ([True], {"toolCalls": 21})


def test_calls_are_answered_and_their_run_is_released_extended_and_stopped(archive, person, start, tools):
    entry = tools.entry(tools=[{"name": "echo", "approval": "Required"}])
    script = "call('echo', text='first secret'); call('echo', text='second secret'); sleep(600)"
    run = start(script, toolServers=[entry], budget={"timeout": "10m", "costUSD": 8})

    person.reads(lambda text: "first secret" in text)
    person.runs("curfew approve")
    person.reads(lambda text: "second secret" in text, run)
    person.runs("curfew deny", run)
    person.reads(lambda text: "secret" not in text, run)
    me = run.status()["actions"][-1]["by"]
    run.namespace.kubectl("annotate", "agentrun", run.name, "curfew.dev/hold=wait", f"by.curfew.dev/hold={me}")
    person.runs("kubectl annotate")
    person.runs("curfew extend", run)
    person.runs("curfew stop")

    status = run.finished()
    done = [one["action"] for one in status["actions"]]
    assert done == ["Created", "Approved", "Denied", "Held", "Released", "Extended", "Stopped"]
    assert (ending(status), status["actions"][-1]["by"]) == (("Stopped", "StopRequested"), me)
    assert (status["budget"]["costUSD"], len(tools.events(event="started", tag=run.tag))) == (10, 1)


def test_a_finished_run_s_writes_are_resolved_and_it_is_resumed(archive, person, start, tools):
    entry = tools.entry(tools=[{"name": "hang", "timeout": "3s"}])
    run = start("call('hang', n=1); call('hang', n=2); sleep(600)", toolServers=[entry], workspace={})
    run.wait(lambda status: len(status["unresolvedCalls"]) == 2)
    run.stop()
    first, second = (cut["call"] for cut in run.finished()["unresolvedCalls"])
    person.reads(lambda text: "2 unresolved writes" in text)

    person.runs(f"{first} --applied", run)
    person.runs(f"{second} --not-applied", run)

    person.reads(lambda text: "Needs attention" not in text and "unresolved" not in text)
    person.reads(lambda text: "took effect" in text and "changed nothing" in text, run)
    person.runs("curfew resume", run)
    assert run.successor().running()
