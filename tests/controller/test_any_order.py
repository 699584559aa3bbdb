"""Two operators that lag, die and race, while pods start, spend, end and vanish, in any order."""

from collections import Counter
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from curfew.api.codes import Phase
from curfew.kube import PODS, RUNS
from tests.controller.simulation import Operator, simulation

BUDGET = 6
# By name: the parent, and the tool calls.
TREE = {"root": (None, BUDGET), "a": ("root", 4), "b": ("root", 4), "c": ("root", 2), "leaf": ("a", 3)}


def move_operator(sim, operators, random):
    index = random.randrange(2)
    operator = operators[index]
    match random.choices(["step", "runs", "pods", "listen", "die"], [30, 4, 4, 4, 1])[0]:
        case "step" if operator.world.entries:
            operator.step(random.choice(list(operator.world.entries.values())))
        case "runs":
            operator.watch(RUNS)
        case "pods":
            operator.watch(PODS)
        case "listen":
            operator.listen()
        case "die":
            operators[index] = Operator(sim)


def move_pod(pod, random):
    if pod.can_start:
        pod.start()
    elif pod.is_running:
        if pod.raw:
            pod.obey()
        if pod.plan.run != "root":
            pod.call()
            if random.random() < 0.15:
                pod.end(random.choice([0, 1]), final_report=random.random() < 0.8)


def disturb(sim, random):
    name = random.choice(list(TREE))
    match random.choice(["stop", "delete run", "delete pod", "force pod", "wait"]):
        case "stop" if name in sim.api.objects[RUNS]:
            sim.stop(name)
        case "delete run" if name in sim.api.objects[RUNS]:
            sim.api.remove(RUNS, name)
        case "delete pod" | "force pod" as how if sim.api.objects[PODS]:
            sim.api.remove(PODS, random.choice(list(sim.api.objects[PODS])), force=how == "force pod")
        case "wait":
            sim.pass_time(random.choice([1, 40]))


@settings(max_examples=60)
@given(st.randoms(use_true_random=True))
def test_agents_start_once_trees_keep_their_budget_and_every_run_finishes(random):
    with simulation() as sim:
        for name in random.sample(list(TREE), len(TREE)):
            sim.create(name, TREE[name][0], budget={"toolCalls": TREE[name][1]})
        operators = [Operator(sim), Operator(sim)]
        for _ in range(700):
            move_operator(sim, operators, random)
            if random.random() < 0.2 and (pods := sim.pods()):
                move_pod(random.choice(pods), random)
            if random.random() < 0.005:
                disturb(sim, random)

        sim.operator = operators[0]
        for _ in range(4):
            sim.settle(after=601)
        started = [pod for pod in sim.pods() if pod.state]
        assert set(Counter(pod.plan.run for pod in started).values()) <= {1}
        assert sum(pod.state.usage.tool_calls for pod in started) <= BUDGET
        assert all(Phase(sim.status(name)["phase"]).is_final for name in sim.api.objects[RUNS])
        assert not [pod for pod in sim.api.objects[PODS].values() if pod["spec"].get("schedulingGates")]
        for name in TREE:
            check_history(
                [run.get("status", {}) for run, _ in sim.api.history[RUNS] if run["metadata"]["name"] == name]
            )


def check_history(statuses):
    for before, after in pairwise(statuses):
        assert before.get("podUID") in (None, after.get("podUID"))
        assert before.get("usage", {}).get("toolCalls", 0) <= after.get("usage", {}).get("toolCalls", 0)
        phases = [Phase(status.get("phase", "Pending")) for status in (before, after)]
        assert phases == sorted(phases, key=list(Phase).index)
        if phases[0].is_final:
            assert before | {"usage": None} == after | {"usage": None}
