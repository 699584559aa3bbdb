"""Two operators that lag, die and race under overlapping quotas, while runs spend, end, vanish and change labels,
and quotas are suspended and replaced.
"""

from hypothesis import given, settings
from hypothesis import strategies as st

from curfew.api.wire.orders import HOLD_ANNOTATION
from curfew.kube import CLUSTER_QUOTAS, PODS, QUOTAS, RUNS
from tests.controller.simulation import WATCHED, Operator, complete, simulation
from tests.support.manifests import manifest
from tests.support.teams import cluster_quota, quota

# By name, which is also the label that it selects: the most at once, and the most tool calls.
CAPS = {"a": (2, 9), "b": (1, 9), "all": (3, 14)}
LABELS = ["a", "b", "ab", "ab", "a", "b", "", "ab"]
BUDGET = 3


def populate(sim, random):
    for name, (running, calls) in CAPS.items():
        caps = {"maxRunning": running, "limits": [{"period": "Month", "toolCalls": calls}]}
        if name == "all":
            sim.api.add(CLUSTER_QUOTAS, cluster_quota(**caps))
        else:
            sim.api.add(QUOTAS, quota(name, selector={"matchLabels": {name: "yes"}}, **caps))
    for number, labels in enumerate(random.sample(LABELS, len(LABELS))):
        run = manifest(f"run-{number}-{labels}x", budget={"timeout": "10h", "toolCalls": BUDGET})
        run["metadata"]["labels"] = dict.fromkeys(labels, "yes")
        sim.api.add(RUNS, run)


def pods_under(sim, name):
    return [pod for pod in sim.pods() if pod.state and is_under(pod.plan.run, name)]


def quota_status(sim, name):
    return sim.api.objects[resource_of(name)][name]["status"]


def move_operator(sim, operators, random):
    # The second one is slow, and far behind with its runs.
    index = random.choices([0, 1], [2, 1])[0]
    operator, late = operators[index]
    match random.choices(["step", "decide", "write", "watch", "die"], [2 if index else 60, 8, 12, 12, 0.5])[0]:
        case "step" if operator.world.entries:
            operator.step(random.choice(list(operator.world.entries.values())))
        case "decide":
            late[:] = operator.quota_steps(recount=random.random() < 0.5)
        case "write" if late:
            complete(late.pop(random.randrange(len(late)))())
        case "watch":
            operator.watch(random.choices(WATCHED, [0.2 if index else 1, 1, 1, 1])[0])
        case "die":
            operators[index] = Operator(sim), []


def move_pod(pod, random):
    if pod.can_start:
        pod.start()
    elif pod.is_running:
        if pod.raw:
            pod.obey()
        pod.call()
        if random.random() < 0.5:
            pod.end()


def disturb(sim, random, *, is_rough):
    if not (runs := sim.api.objects[RUNS]):
        return
    name = random.choice(list(runs))
    match random.choice(["stop", "relabel", "delete"]):
        case "stop":
            sim.stop(name)
        case "relabel" if "quotas" in sim.status(name):
            sim.api.change(RUNS, name, {"metadata": {"labels": None}})
        case "delete" if is_rough:
            if (pod := sim.api.remove(RUNS, name).get("status", {}).get("podName")) in sim.api.objects[PODS]:
                sim.api.remove(PODS, pod)


def resource_of(name):
    return CLUSTER_QUOTAS if name == "all" else QUOTAS


def play_out(sim, random):
    while (
        sim.settle(after=10) + sim.settle(after=10) + (live := [p for p in sim.pods() if p.can_start or p.is_running])
    ):
        for pod in live:
            move_pod(pod, random)


@settings(max_examples=25)
@given(st.randoms(use_true_random=True), st.booleans())
def test_no_cap_is_passed_nothing_leaks_or_counts_twice_and_no_run_is_stuck(random, is_rough):
    with simulation() as sim:
        populate(sim, random)
        operators = [(Operator(sim), []), (Operator(sim), [])]
        for _ in range(900):
            move_operator(sim, operators, random)
            if random.random() < 0.2 and (pods := sim.pods()):
                move_pod(random.choice(pods), random)
                for name, (running, _) in CAPS.items():
                    assert sum(pod.is_running for pod in pods_under(sim, name)) <= running
            if random.random() < 0.006:
                disturb(sim, random, is_rough=is_rough)

        sim.operator = operators[0][0]
        play_out(sim, random)

        left = {}
        for name, (_, most) in CAPS.items():
            status, made = quota_status(sim, name), sum(pod.state.usage.tool_calls for pod in pods_under(sim, name))
            spent = status["limits"][0]["spent"]["toolCalls"]
            assert made <= spent <= most and status["running"] == 0
            # Only a run that vanishes pays more than it spent.
            assert is_rough or spent == made
            left[name] = most - spent
        for run in sim.api.objects[RUNS].values():
            if run["status"]["phase"] == "Pending":
                assert any(left[one["name"]] < BUDGET for one in run["status"]["quotas"])


def is_under(run, name):
    return name == "all" or name in run.split("-")[2]


def change_quota(sim, random):
    name = random.choice(list(CAPS))
    stored = sim.api.objects[resource_of(name)][name]
    if random.random() < 0.6:
        sim.api.change(resource_of(name), name, {"spec": {"suspend": not stored["spec"].get("suspend")}})
    else:
        sim.api.remove(resource_of(name), name)
        sim.api.add(resource_of(name), {**stored, "metadata": {"name": name}, "status": None})


@settings(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_suspending_and_replacing_quotas_holds_the_right_runs_and_loses_no_run_hold_or_count(random):
    with simulation() as sim:
        populate(sim, random)
        operators = [(Operator(sim), []), (Operator(sim), [])]
        for _ in range(700):
            move_operator(sim, operators, random)
            if random.random() < 0.1 and (pods := sim.pods()):
                move_pod(random.choice(pods), random)
            if random.random() < 0.015:
                change_quota(sim, random)
            if random.random() < 0.02:
                held = {"annotations": {HOLD_ANNOTATION: random.choice(["mine", None])}}
                sim.api.change(RUNS, random.choice(list(sim.api.objects[RUNS])), {"metadata": held})

        sim.operator = operators[0][0]
        for _ in range(2):
            sim.settle(after=10)
        suspended = [name for name in CAPS if sim.api.objects[resource_of(name)][name]["spec"].get("suspend")]
        for pod in filter(lambda pod: pod.is_running or pod.can_start, sim.pods()):
            own = sim.api.objects[RUNS][pod.plan.run]["metadata"].get("annotations", {}).get(HOLD_ANNOTATION)
            if any(is_under(pod.plan.run, name) for name in suspended):
                assert pod.annotations[HOLD_ANNOTATION].endswith(" is suspended")
            else:
                assert pod.annotations.get(HOLD_ANNOTATION) == own

        for name in suspended:
            sim.api.change(resource_of(name), name, {"spec": {"suspend": False}})
        play_out(sim, random)
        left = {}
        for name, (_, most) in CAPS.items():
            status, made = quota_status(sim, name), sum(pod.state.usage.tool_calls for pod in pods_under(sim, name))
            assert (status["limits"][0]["spent"]["toolCalls"], status["running"]) == (made, 0)
            left[name] = most - made
        for name, run in sim.api.objects[RUNS].items():
            is_blocked = any(left[one] < BUDGET for one in CAPS if is_under(name, one))
            assert run["status"]["phase"] == "Succeeded" or (run["status"]["phase"] == "Pending" and is_blocked)
