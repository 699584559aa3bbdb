"""Chains of runs, against the real reconciler on virtual time."""

import random
from datetime import datetime

import pytest

from curfew.api.codes import Reason
from curfew.controller.chains.claims import HOLDER_ANNOTATION
from curfew.kube import CLAIMS, PODS, POLICIES, QUOTAS, RUNS, TEMPLATES
from tests.controller.fake_api import refusal
from tests.controller.simulation import WATCHED, Operator, simulation
from tests.support.manifests import manifest
from tests.support.teams import policy, quota, run_from, template_of

KEPT = {"workspace": {}, "budget": {"toolCalls": 10}}


def resume(sim, earlier="run", name="second", source=None, **spec):
    sim.api.add(RUNS, manifest(name) | {"spec": {"resumeFrom": {"name": earlier, **(source or {})}, **spec}})
    sim.settle()
    return sim.status(name)


def stop(sim, name="run", calls=3):
    pod = sim.pod(name).start() if sim.pod(name).can_start else sim.pod(name)
    for _ in range(calls):
        pod.call()
    sim.stop(name)
    sim.settle(60)
    pod.obey()
    pod.end(143)
    sim.settle()


def stopped(sim, name="run", **spec):
    sim.running(name, **KEPT | spec)
    stop(sim, name)


def evict(sim, name="run"):
    pod = sim.pod(name).start() if sim.pod(name).can_start else sim.pod(name)
    pod.call()
    sim.settle(60)
    pod.evict()
    sim.settle(1)
    pod.end(143)
    sim.settle()
    return sim.status(name).get("resumedBy", {}).get("name")


def claim(sim):
    [found] = sim.api.objects[CLAIMS].values()
    return found


def test_a_resumed_run_has_the_spec_the_claim_and_what_was_left(sim):
    stopped(sim, agent={"image": "mine:2"}, input="the task", ttlAfterFinished="1h")
    assert sim.status()["message"] == "enough. To go on: curfew resume run -n team"

    status = resume(sim)

    agent = sim.pod("second").raw["spec"]["containers"][0]
    env = {one["name"]: one["value"] for one in agent["env"]}
    assert (agent["image"], agent["workingDir"], env["CURFEW_INPUT"]) == ("mine:2", "/workspace", "the task")
    assert "The run run ended (StopRequested): enough." in env["CURFEW_RESUME_NOTICE"]
    assert (status["budget"]["toolCalls"], status["budget"]["timeout"], status["ttlAfterFinished"]) == (7, "9m", "1h")
    assert [owner["name"] for owner in claim(sim)["metadata"]["ownerReferences"]] == ["run", "second"]
    assert sim.status()["message"] == "enough; it is resumed by second"

    sim.api.remove(RUNS, "run")
    stop(sim, "second", calls=2)
    status = resume(sim, "second", "third", budget={"timeout": "1h"})
    assert sim.pod("third").plan.image == "mine:2" and status["budget"]["toolCalls"] == 5
    assert (status["chain"]["first"], status["chain"]["runs"], status["chain"]["usage"]["toolCalls"]) == ("run", 3, 5)


@pytest.mark.parametrize("is_from_a_template", [False, True])
def test_a_wrap_up_and_a_max_timeout_give_way_to_the_new_timeout(sim, is_from_a_template):
    first = manifest(
        "run", workspace={}, budget={"wrapUp": "4m"} | ({} if is_from_a_template else {"maxTimeout": "20m"})
    )
    sim.api.add(TEMPLATES, template_of(first))
    sim.api.add(RUNS, run_from("coder") if is_from_a_template else first)
    sim.settle()
    stop(sim)

    assert resume(sim, budget={"timeout": "3m"})["budget"]["wrapUp"] == "1m30s"
    stop(sim, "second")
    assert resume(sim, "second", "third")["budget"]["wrapUp"] == "1m"
    stop(sim, "third")
    longest = "10m" if is_from_a_template else "1h"
    assert resume(sim, "third", "fourth", budget={"timeout": longest})["budget"]["wrapUp"] == "4m"


def test_a_rejected_resume_does_not_use_the_earlier_run_up(sim):
    stopped(sim)
    sim.api.add(POLICIES, policy(max={"budget": {"toolCalls": 20}}))

    assert "is over the maximum of 20" in resume(sim, budget={"toolCalls": 21})["message"]
    assert "second never took over from run" in resume(sim, "second", "other")["message"]
    assert resume(sim, name="third", budget={"toolCalls": 20})["chain"]["runs"] == 2
    assert "run is already resumed by third" in resume(sim, name="fourth")["message"]
    sim.api.remove(RUNS, "third")
    assert "that run is gone" in resume(sim, name="fifth")["message"]


def test_what_cannot_be_resumed_is_rejected_with_the_cause(sim):
    sim.running("live", **KEPT)
    sim.running("bare")
    stop(sim, "bare")
    sim.running("child", "live", workspace={}, budget={"toolCalls": 1})
    stop(sim, "child", calls=0)
    sim.running("spent", **KEPT).find_cause(Reason.TOOL_CALLS_EXHAUSTED)
    sim.pod("spent").end()
    stopped(sim, "robbed")
    sim.api.remove(CLAIMS, sim.status("robbed")["workspace"]["claimName"])
    sim.create("unstarted", workspace={"claimName": "none"})
    sim.settle()
    assert sim.status("unstarted")["reason"] == "WaitingForWorkspace"
    sim.stop("unstarted")
    sim.settle()

    for earlier, why in {
        "live": "is still Running",
        "bare": "has no workspace",
        "child": "is a child run",
        "spent": "has spent its toolCalls",
        "robbed": "has lost its workspace",
        "unstarted": "never started",
        "nothing": "is not in the namespace team",
    }.items():
        status = resume(sim, earlier, f"after-{earlier}")
        assert (status["reason"], f"{earlier} {why}" in status["message"]) == ("Rejected", True), status["message"]
    assert sim.status("spent")["message"].endswith("curfew resume spent -n team --tool-calls 10")
    assert not any("curfew resume" in sim.status(name)["message"] for name in ("bare", "child", "unstarted"))


def test_a_run_whose_teardown_was_not_seen_takes_force(sim):
    sim.running(**KEPT, resumeAfterDisruption=3).evict()
    sim.settle()
    sim.settle(600)
    assert sim.ending() == ("Failed", "PodLost", "False") and sim.status()["message"].endswith("--force")

    assert "may still be running" in resume(sim, budget={"timeout": "5m"})["message"]
    assert resume(sim, name="forced", source={"force": True}, budget={"timeout": "5m"})["podName"]


def test_a_claim_of_ones_own_is_held_by_one_run_at_a_time_and_never_owned(sim):
    sim.api.add(CLAIMS, {"metadata": {"name": "mine"}, "spec": {}})
    sim.running(workspace={"claimName": "mine"})
    sim.create("other", workspace={"claimName": "mine"})
    sim.settle()
    assert "the run run has the PersistentVolumeClaim mine" in sim.status("other")["message"]

    stop(sim)
    sim.settle(20)

    assert sim.status("other")["podName"] and resume(sim)["reason"] == "WaitingForWorkspace"
    assert "ownerReferences" not in claim(sim)["metadata"]
    mounted = {"volumes": [{"name": "again", "persistentVolumeClaim": {"claimName": "mine"}}]}
    sim.create("twice", workspace={"claimName": "mine"}, pod=mounted)
    sim.settle()
    assert "is the workspace's claim" in sim.status("twice")["message"]


def test_a_templates_user_gains_nothing_by_resuming(sim):
    for name in "coder", "admin":
        sim.api.add(TEMPLATES, template_of(manifest(**KEPT), name))
    richer = run_from("coder", "richer", budget={"toolCalls": 50})
    richer["spec"]["templateRef"]["exceedBudget"] = True
    for run in (
        run_from("admin", "theirs"),
        run_from("coder", "own-pod", template=manifest()["spec"]["template"]),
        richer,
    ):
        sim.api.add(RUNS, run)
        sim.settle()
        stop(sim, run["metadata"]["name"])
    as_user = {"templateRef": {"name": "coder"}}

    assert "is not a run of the AgentRunTemplate coder" in resume(sim, "theirs", "a", **as_user)["message"]
    assert "sets more than its template (template)" in resume(sim, "own-pod", "b", **as_user)["message"]
    assert "is not within the 10 of" in resume(sim, "richer", "c", **as_user, budget={"toolCalls": 11})["message"]
    assert resume(sim, "richer", "d", **as_user)["budget"]["toolCalls"] == 10

    # What someone with more rights adds on the way stays with the chain.
    resume(sim, "theirs", "e", template=manifest(agent={"image": "root:1"})["spec"]["template"])
    stop(sim, "e")
    assert "sets more than" in resume(sim, "e", "f", templateRef={"name": "admin"})["message"]


def test_a_user_looks_at_a_workspace_with_a_command_only_where_the_template_is_open(sim):
    closed, opened = template_of(manifest(**KEPT), "closed"), template_of(manifest(**KEPT, open={}), "open")
    for name, template in {"closed": closed, "open": opened}.items():
        sim.api.add(TEMPLATES, template)
        sim.api.add(RUNS, run_from(name, name))
        sim.settle()
        stop(sim, name)

    def look(earlier, **ref):
        source = {"name": earlier, "command": ["git", "diff"]}
        run = run_from(earlier, f"look-{len(sim.api.objects[RUNS])}", resumeFrom=source, container={})
        run["spec"]["templateRef"] |= ref
        sim.api.add(RUNS, run)
        sim.settle()
        return run["metadata"]["name"]

    assert "AgentRunTemplate closed has no `open`" in sim.status(look("closed"))["message"]
    assert "is not a run of the Cluster" in sim.status(look("open", kind="ClusterAgentRunTemplate"))["message"]
    assert sim.pod(look("open")).raw["spec"]["containers"][0]["command"] == ["git", "diff"]


def test_leaving_its_labels_out_frees_no_chain_of_its_quota(sim):
    selector = {"matchLabels": {"team": "search"}}
    sim.api.add(QUOTAS, quota(selector=selector, limits=[{"period": "Month", "toolCalls": 15}]))
    sim.api.add(RUNS, manifest("run", **KEPT) | {"metadata": {"name": "run", "labels": selector["matchLabels"]}})
    sim.settle()
    stop(sim)
    resume(sim)
    stop(sim, "second")

    assert resume(sim, "second", "third", budget={"toolCalls": 10})["reason"] == "WaitingForQuota"


def test_disruptions_are_followed_so_often_within_the_first_budget_and_deadline(sim):
    sim.running(**KEPT, resumeAfterDisruption=2, ttlAfterFinished="0s")
    first = sim.status()
    sim.api.change(RUNS, "run", {"metadata": {"annotations": {"curfew.dev/hold": "on-call"}}})

    for number in 2, 3:
        pod = sim.pods()[-1].start() if sim.pods()[-1].can_start else sim.pods()[-1]
        pod.call()
        sim.settle(61)
        pod.evict()
        pod.end(143)
        sim.settle()
        [name] = sim.api.objects[RUNS]
        status = sim.status(name)
        assert (status["deadline"], status["budget"]["toolCalls"]) == (first["deadline"], 11 - number)
        assert name.startswith(f"run-{number}-") and sim.pod(name).annotations["curfew.dev/hold"] == "on-call"

    sim.api.change(RUNS, name, {"spec": {"ttlAfterFinished": "1h"}})
    assert evict(sim, name) is None and f"To go on: curfew resume {name}" in sim.status(name)["message"]


@pytest.mark.parametrize("why", ["stopped", "spent", "deleted", "late", "child"])
def test_only_a_disruption_is_followed(sim, why):
    parent = "parent" if why == "child" and sim.running("parent") else None
    pod = sim.running("run", parent, workspace={}, resumeAfterDisruption=3, budget={"toolCalls": 1 + (why != "spent")})
    pod.call()
    sim.api.remove(PODS, pod.name) if why == "deleted" else pod.evict()
    sim.settle(600 if why == "late" else 1)
    if why == "stopped":
        sim.stop()
    pod.end(143)
    sim.settle()

    assert sim.ending()[1] == "PodLost" and "resumedBy" not in sim.status()


def test_what_its_children_may_have_spent_is_not_given_again(sim):
    sim.running(**KEPT, resumeAfterDisruption=1)
    sim.running("child", "run", budget={"toolCalls": 4})

    assert sim.status(evict(sim))["budget"]["toolCalls"] == 5


def test_a_successor_that_the_cluster_refuses_leaves_the_run_to_a_person(sim):
    sim.running(**KEPT, resumeAfterDisruption=1)
    sim.api.pod_refusal = refusal(403, "no more runs here")

    assert evict(sim) is None
    assert "no more runs here" in sim.status()["warnings"][0]["message"] and "To go on" in sim.status()["message"]


def test_without_a_workspace_there_is_nothing_to_resume_after_a_disruption(sim):
    sim.create(resumeAfterDisruption=1)
    sim.settle()
    assert "needs spec.workspace" in sim.status()["message"]


@pytest.mark.parametrize("seed", range(40))
def test_with_stale_and_dying_operators_a_chain_has_no_fork_and_one_agent_at_a_time(seed):
    chance = random.Random(seed)
    with simulation() as sim:
        sim.running(**KEPT, resumeAfterDisruption=20)
        deadline, operators, runs = sim.status()["deadline"], [Operator(sim), Operator(sim)], sim.api.objects[RUNS]
        for turn in range(900):
            operator, pod, luck = chance.choice(operators), sim.pods()[-1], chance.random()
            if luck < 0.03:
                operators[chance.randrange(2)] = Operator(sim)
            elif luck < 0.3:
                operator.watch(chance.choice(WATCHED))
            elif luck < 0.8:
                operator.step(chance.choice(list(operator.world.entries.values())))
            elif luck < 0.81:
                source = {"name": chance.choice(sorted(runs))}
                sim.api.add(RUNS, manifest(f"by-hand-{turn}") | {"spec": {"resumeFrom": source}})
            elif startable := [one for one in sim.pods() if one.can_start]:
                startable[0].start().call()
            elif pod.is_running and "deletionTimestamp" in pod.raw["metadata"]:
                pod.end(143)
            elif pod.is_running:
                pod.evict()
            assert sum(one.is_running for one in sim.pods()) <= 1
        sim.restart_operator()
        sim.settle()

        linked = sorted(
            (run["status"]["chain"]["runs"], name) for name, run in runs.items() if "chain" in run["status"]
        )
        assert [number for number, _ in linked] == list(range(1, len(linked) + 1))
        assert sum(pod.state.usage.tool_calls for pod in sim.pods() if pod.state) <= 10
        assert max(pod.plan.deadline for pod in sim.pods()) <= datetime.fromisoformat(deadline)
        assert claim(sim)["metadata"]["annotations"][HOLDER_ANNOTATION].startswith(f"{linked[-1][1]}/")
