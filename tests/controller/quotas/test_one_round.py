"""What a round decides from a world that has not come to rest."""

from curfew.controller.quotas.decide import decide_quotas
from curfew.kube import CLUSTER_QUOTAS, QUOTAS, RUNS
from tests.controller.quotas.kit import dollars, submit
from tests.controller.simulation import WATCHED
from tests.support.teams import cluster_quota, quota


def step(sim, *names):
    """These runs get their steps, and no round is played."""
    for _ in range(5):
        for resource in WATCHED:
            sim.operator.watch(resource)
        for name in names:
            sim.operator.step(sim.entry(name))


def one_round(sim):
    step(sim)
    return decide_quotas(sim.operator.world, sim.api.now, recount=True)


def reserved(sim):
    """By quota, in the writes of the next round."""
    statuses = {write.quota.id.name: write.status for write in one_round(sim).writes}
    return {name: [one.name for one in status.holds.values()] for name, status in statuses.items() if status.holds}


def with_quotas(sim, *names, **spec):
    for name in names:
        sim.api.add(QUOTAS, quota(name, **spec))
    sim.settle()
    sim.pass_time(1)


def test_new_quotas_are_surveyed_by_namespace(sim):
    sim.api.add(QUOTAS, quota())
    sim.api.add(CLUSTER_QUOTAS, cluster_quota())
    assert one_round(sim).unsurveyed.keys() == {"team", ""}


def test_a_run_waits_for_an_older_one_whose_quotas_are_not_known_yet(sim):
    with_quotas(sim, "team", maxRunning=1)
    for name in "older", "newer":
        submit(sim, name)
    step(sim, "newer")
    assert reserved(sim) == {}
    step(sim, "older")
    assert (reserved(sim), one_round(sim).writes[0].status.queued) == ({"team": ["older"]}, 1)


def test_a_run_reserves_no_further_while_one_of_its_quotas_may_be_about_to_be_replaced(sim):
    with_quotas(sim, "a", "b", "c")
    submit(sim, "run")
    step(sim, "run")
    sim.operator.keep_quotas()
    assert reserved(sim) == {"b": ["run"]}
    sim.api.remove(QUOTAS, "c")
    assert reserved(sim) == {}


def test_the_raise_of_a_run_that_has_just_been_deleted_takes_no_room(sim):
    with_quotas(sim, "team", limits=dollars(10))
    sim.running(budget={"costUSD": 5})
    sim.api.change(RUNS, "run", {"spec": {"budget": {"costUSD": 6}}})
    step(sim, "run")
    assert one_round(sim).raises
    sim.api.remove(RUNS, "run", force=True)
    assert not one_round(sim).raises
