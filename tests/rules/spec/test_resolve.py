"""A manifest means the same to the controller, to `curfew run` and to `curfew check`."""

import json
import os
from datetime import datetime, timedelta
from tempfile import NamedTemporaryFile
from typing import NamedTuple
from unittest.mock import patch

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import event, example, given, settings
from hypothesis import strategies as st

from curfew.api.resources.budget import Budget
from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.status import RunStatus
from curfew.cli import check, main, run
from curfew.cli.common import launching
from curfew.controller.config import Relay
from curfew.kube import CLUSTER_TEMPLATES, POLICIES, QUOTAS, RUNS, SERVICES, TEMPLATES
from curfew.local.runner import Runner
from curfew.rules.spec.limits import Policies
from tests.controller.fake_api import START
from tests.controller.simulation import simulation
from tests.support.manifests import BARE_ENV, ROOT, manifest, resolved
from tests.support.teams import cluster_template, policy, quota, run_from, run_from_cluster, team, template_of

RESOURCES = {"AgentRun": RUNS, "AgentRunTemplate": TEMPLATES, "AgentRunPolicy": POLICIES, "AgentRunQuota": QUOTAS}
RESOURCES["ClusterAgentRunTemplate"] = CLUSTER_TEMPLATES
BUDGET_FIELDS = {field.alias for field in Budget.model_fields.values()}
COMMAND = {"command": ["true"]}
FREE = {"model": "*", "inputUSDPerMillionTokens": 0, "outputUSDPerMillionTokens": 0}
PROVIDER = {"name": "llm", "api": "OpenAI", "prices": [FREE]}


class Meaning(NamedTuple):
    rejection: str | None = None
    plan: dict | None = None
    budget: dict | None = None


def accepted(plan, budget):
    return Meaning(None, msgspec.to_builtins(msgspec.structs.replace(plan, run_uid="", state_key="")), budget)


def in_a_cluster(documents):
    with simulation() as sim, NamedTemporaryFile() as key:
        relay = Relay(namespace="team", service="relay", labels={}, keyFile=key.name)
        sim.config = sim.config.model_copy(update={"relay": relay})
        sim.restart_operator()
        sim.api.add(SERVICES, {"metadata": {"name": "relay"}, "spec": {"clusterIP": "127.0.0.2"}})
        for document in documents:
            sim.api.add(RESOURCES[document["kind"]], document)
        sim.settle()
        status = sim.status()
        if status["reason"] == "Rejected":
            return Meaning(status["message"])
        return accepted(sim.pod().plan, status["budget"])


class ClustersClock(datetime):
    @classmethod
    def now(cls, tz=None):
        return START


def invoke(command, documents, *other_files):
    placed = [one | {"metadata": one["metadata"] | {"namespace": "team"}} for one in documents]
    with (
        NamedTemporaryFile("w") as file,
        patch.object(check, "datetime", ClustersClock),
        patch.object(launching, "datetime", ClustersClock),
        patch.object(run.linux, "keep_memory_private"),
        # Else it would find the keys and logins of whoever runs the tests.
        patch.dict(os.environ, BARE_ENV, clear=True),
    ):
        print(json.dumps({"kind": "List", "items": placed}), file=file, flush=True)
        return CliRunner().invoke(main, [command, file.name, *other_files], catch_exceptions=False)


def under_curfew_run(documents):
    """All of it but the processes."""
    meanings = []

    async def started(runner, *_):
        meanings.append(accepted(runner._plan, runner.status.as_json()["budget"]))
        return RunStatus(), 0

    with patch.object(Runner, "run", started):
        result = invoke("run", documents)
    return Meaning(result.stderr.splitlines()[-1].removeprefix("Error: ")) if result.exit_code else meanings[0]


def under_curfew_check(documents):
    with patch.object(check, "describe", wraps=check.describe) as describe:
        result = invoke("check", documents)
    if result.exit_code:
        return Meaning(result.stderr.splitlines()[-1].removeprefix("Error: AgentRun run: "))
    [shown] = describe.call_args.args
    return accepted(shown.plan, shown.budget.as_json())


def one_meaning(documents):
    meaning = in_a_cluster(documents)
    assert under_curfew_run(documents) == meaning
    assert under_curfew_check(documents) == meaning
    return meaning


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in choices.items()})


SIZES = {
    "timeout": ["5m", "1h"],
    "maxTimeout": ["1h", "2h"],
    "queueTimeout": ["1m", "3h"],
    "wrapUp": ["0s", "2m"],
    "gracePeriod": ["2s", "1m"],
    "toolCalls": [0, 50],
    "tokens": [1000, 90_000],
    "costUSD": [0.5, 20],
    "idleTimeout": ["30s", "10m"],
    "maxRepeats": [2, 9],
    "warnAt": [50, 80],
}
BUDGETS = some_of(**SIZES, onExhausted=["Stop", "Finish", "Hold"])
CRM = {"name": "crm", "http": {"url": "http://crm/mcp"}, "tools": [{"name": "export", "timeout": "5m"}]}
ASKING = CRM | {"tools": [{"name": "refund", "approval": "Required", "approvalTimeout": "5m"}]}
PARTS = some_of(
    toolServers=[[CRM], [ASKING], [CRM, team("helper")], [{"name": "files", "stdio": {"command": ["serve"]}}]],
    modelProviders=[[PROVIDER], [{"name": "llm", "api": "Anthropic", "models": ["claude-*"]}]],
    agent_field=[{}, {"preset": "ClaudeCode"}],
    network=[{}, {"allow": [{"url": "https://pypi.org"}, {"url": "https://git.example.com/a/*", "timeout": "2m"}]}],
    workspace=[{}],
)
POLICY_SPECS = st.fixed_dictionaries(
    {},
    optional={
        "default": st.fixed_dictionaries({"budget": BUDGETS}),
        "max": st.fixed_dictionaries({"budget": some_of(**{name: [large] for name, (_, large) in SIZES.items()})}),
        "allow": some_of(
            models=[["gpt-*"]], ownPrices=[False], toolServerURLs=[["http://crm"]], networkURLs=[["https://pypi.org"]]
        ),
        "requireNetworkFence": st.booleans(),
    },
)
QUOTA_SPECS = some_of(
    limits=[[{"period": "Day", "costUSD": 10}], [{"period": "Week", "tokens": 100_000}]],
    selector=[{"matchLabels": {"paid": "yes"}}],
)


@st.composite
def files(draw):
    written = manifest("run", agent=COMMAND, budget=draw(BUDGETS), **draw(PARTS))
    documents = [template_of(manifest(agent=COMMAND, description="Helps."), "helper")]
    documents += [policy(name, **draw(POLICY_SPECS)) for name in "ab"[: draw(st.integers(0, 2))]]
    documents += [quota(**spec) for spec in draw(st.lists(QUOTA_SPECS, max_size=1))]
    budget = draw(some_of(timeout=["3m", "1h"], costUSD=[0.5, 20]))
    if draw(st.booleans()):
        documents.append(template_of(written, "coder", labels={"paid": "yes"}))
        written = run_from("coder", budget=budget)
    elif draw(st.booleans()):
        documents.append(cluster_template(written, **draw(some_of(open=[{}, {"images": ["bot:*"]}]))))
        container = draw(some_of(image=["bot:4"], command=[["bot"]]))
        written = run_from_cluster(labels=draw(some_of(paid=["yes"])), budget=budget, container=container)
    return [*documents, written]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(files())
@example([quota(limits=[{"period": "Day", "costUSD": 10}]), manifest("run", agent=COMMAND)])
def test_any_manifest_has_one_verdict_one_plan_and_one_budget(documents):
    event("rejected" if one_meaning(documents).rejection else "accepted")


def test_all_that_a_budget_says_is_in_the_status():
    budget = {name: large for name, (_, large) in SIZES.items()} | {"onExhausted": "Hold"}
    assert budget.keys() == BUDGET_FIELDS
    assert one_meaning([manifest("run", agent=COMMAND, budget=budget)]).budget == budget


def test_the_clusters_policy_takes_every_field_of_a_budget():
    schema = json.loads((ROOT / "charts/curfew/values.schema.json").read_text())
    assert schema["definitions"]["limits"]["properties"]["budget"]["properties"].keys() == BUDGET_FIELDS


def test_a_preset_with_no_command_is_rejected_by_all():
    documents = [manifest("run", agent_field={"preset": "ClaudeCode"})]
    for judge in (in_a_cluster, under_curfew_run, under_curfew_check):
        assert judge(documents).rejection.startswith("spec.template.spec.containers[0].command: is needed")


def test_a_plan_that_only_its_sub_agents_make_too_large_is_rejected_by_all():
    helpers = [template_of(manifest(description="🌙" * 1024), f"helper-{number}") for number in range(32)]
    servers = [team(*(one["metadata"]["name"] for one in helpers))]
    meaning = one_meaning([*helpers, manifest("run", agent=COMMAND, toolServers=servers)])
    assert "over the limit of 120 KiB" in meaning.rejection


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([manifest() | {"metadata": {"generateName": "fix-🌙-"}}], "metadata.generateName: must be lower-case"),
        ([policy("team-🌙"), manifest()], "metadata.name: must be lower-case"),
        ([template_of(manifest(), "Coder"), manifest()], "metadata.name: must be lower-case"),
        ([run_from("coder", labels={"owner": "Ada Lovelace"})], "metadata.labels: the value of owner must be"),
        ([run_from("coder", labels={"🌙": "yes"})], "metadata.labels: the key '🌙' must be"),
        ([manifest(agent={"env": [{"name": "🌙"}]})], "env[0].name: must be printable ASCII"),
        ([manifest(agent=COMMAND | {"arg": ["-v"]})], "containers[0].arg: is not a known field; did you mean args?"),
    ],
)
def test_what_an_api_server_refuses_is_refused_with_none(command, documents, message):
    result = invoke(command, documents)
    assert result.exit_code and message in result.stderr


@pytest.mark.parametrize("command", ["run", "check"])
def test_an_empty_file_is_named_and_changes_no_verdict(command, tmp_path):
    (tmp_path / "policy.yaml").write_text("# To do\n")
    with patch.object(Runner, "run", return_value=(RunStatus(), 0)):
        result = invoke(command, [manifest(agent=COMMAND)], str(tmp_path / "policy.yaml"))
    assert result.exit_code == 0 and "policy.yaml: is empty" in result.stderr


def test_a_childs_time_is_cut_to_what_its_parent_has_left():
    parent = resolved(manifest("parent", budget={"timeout": "1m"}), START).plan
    child = resolved(manifest(budget={"timeout": "10m", "warnAt": 80}), START + timedelta(seconds=10), parent=parent)
    assert (child.plan.deadline, child.plan.timeout, child.plan.max_timeout) == (parent.deadline, 50, 50)
    assert child.budget.as_json()["timeout"] == "50s"


@pytest.mark.parametrize(
    ("limits", "has_floor"),
    [({"max": {"budget": {"costUSD": 5}}}, True), ({"default": {"budget": {"costUSD": 5}}}, False)],
)
def test_only_a_maximum_on_dollars_puts_a_floor_under_own_prices(limits, has_floor):
    spec = PolicySpec.model_validate(limits)
    for policies in (Policies({"team": spec}), Policies(cluster=spec)):
        assert resolved(manifest(modelProviders=[PROVIDER]), policies=policies).plan.has_price_floor is has_floor
