"""`curfew extend` against the controller's simulation."""

import pytest

from curfew.api.resources.budget import Budget
from curfew.kube import RUNS
from curfew.rules.spec.limits import Rejection
from curfew.submit.extend import extend
from tests.controller.simulation import simulation


class PromptCluster:
    """Its operator and its gateways have done all that there is to do before each read."""

    def __init__(self, sim):
        self._sim, self.patch = sim, sim.api.patch

    async def create(self, *review):
        return {"status": {"userInfo": {"username": "ada"}}}

    async def get(self, *address):
        self._sim.settle()
        for pod in self._sim.pods():
            pod.obey()
        self._sim.settle()
        return await self._sim.api.get(*address)


@pytest.fixture
def sim():
    """With a child whose parent has cut its 10m to 5m."""
    with simulation() as made:
        made.running("parent", budget={"timeout": "5m", "maxTimeout": "1h"})
        made.running("child", "parent", budget={"timeout": "10m", "toolCalls": 5})
        assert made.status("child")["budget"]["timeout"] == "5m"
        yield made


async def add(sim, name, **more):
    budget = await extend(PromptCluster(sim), "team", name, Budget.model_validate(more), exceeds_template=False)
    return budget.as_json()


@pytest.mark.parametrize("more", [{"timeout": "5m"}, {"timeout": "5m", "toolCalls": 1}])
async def test_a_child_that_was_cut_is_refused_the_time_that_its_parent_lacks(sim, more):
    with pytest.raises(Rejection, match="10m would outlast the parent parent; extend that first"):
        await add(sim, "child", **more)
    budget = await add(sim, "child", toolCalls=2)
    assert (budget["timeout"], budget["toolCalls"]) == ("5m", 7)


@pytest.mark.parametrize("left_in_the_spec", ["10m", "3h"])
async def test_a_child_that_was_cut_gets_its_time_back_once_its_parent_has_it(sim, left_in_the_spec):
    sim.api.change(RUNS, "child", {"spec": {"budget": {"timeout": left_in_the_spec}}})
    await add(sim, "parent", timeout="20m")
    assert (await add(sim, "child", timeout="5m"))["timeout"] == "10m"
    assert sim.status("child")["deadline"] == "2030-01-01T00:10:00Z"


@pytest.mark.parametrize("is_heard", [True, False])
async def test_a_run_that_ends_at_once_was_extended_if_its_gateway_had_heard(sim, is_heard):
    pod, cluster = sim.running("quick", budget={"toolCalls": 1}), PromptCluster(sim)

    async def patch_and_end(*request):
        edited = await sim.api.patch(*request)
        sim.settle()
        if is_heard:
            pod.obey()
        pod.end()
        return edited

    cluster.patch = patch_and_end
    extending = extend(cluster, "team", "quick", Budget(toolCalls=1), exceeds_template=False)
    if is_heard:
        assert (await extending).tool_calls == 2
    else:
        with pytest.raises(Rejection, match="it has ended"):
            await extending
