"""What the tests of quotas do to a simulation, and read from it."""

from decimal import Decimal

from curfew.api.wire.state import Totals
from curfew.kube import QUOTAS, RUNS
from tests.support.manifests import manifest

DAY = 24 * 3600


def dollars(most, period="Day"):
    return [{"period": period, "costUSD": most}]


def submit(sim, name, cost=5, labels=None, **budget):
    run = manifest(name, budget={"timeout": "100h", "costUSD": cost} | budget)
    run["metadata"]["labels"] = labels or {}
    sim.api.add(RUNS, run)
    sim.pass_time(1)


def admitted(sim):
    return [pod.plan.run for pod in sim.pods()]


def spend(sim, name, cost, **ending):
    pod = sim.pod(name) if sim.pod(name).state else sim.pod(name).start()
    pod.say(usage=Totals(cost_usd=Decimal(str(cost))))
    pod.end(**ending)
    sim.settle()


def status(sim, name="team", resource=QUOTAS):
    return sim.api.objects[resource][name]["status"]


def count(sim, name="team", resource=QUOTAS):
    """Dollars spent and held."""
    first = status(sim, name, resource)["limits"][0]
    return first["spent"]["costUSD"], first["held"]["costUSD"]


def obey(sim):
    """Each gateway takes its orders."""
    sim.settle()
    for pod in filter(lambda pod: pod.is_running, sim.pods()):
        pod.obey()
    sim.settle()


def ask(sim, cost, name="run"):
    """The budget in force after an edit."""
    sim.api.change(RUNS, name, {"spec": {"budget": {"costUSD": cost}}})
    obey(sim)
    return sim.status(name)["budget"]["costUSD"]
