import codecs
import json

import pytest
import yaml
from click.testing import CliRunner

from curfew.cli import main
from tests.support.manifests import ROOT, manifest, write_manifest
from tests.support.teams import quota, run_from, template_of

RESEARCH = (ROOT / "examples/research.yaml").read_text()


@pytest.fixture
def check(tmp_path):
    def run(content):
        (tmp_path / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(main, ["check", str(tmp_path / "run.yaml")], catch_exceptions=False)

    return run


def words_of(output):
    return [" ".join(line.split()) for line in output.splitlines()]


def test_a_provider_with_no_key_is_judged_as_in_a_cluster_and_shows_its_audience(check):
    provider = {"name": "azure", "api": "OpenAI", "url": "https://a.test", "azure": {"tenantID": "t", "clientID": "c"}}
    result = check(json.dumps(manifest(modelProviders=[provider])))
    assert result.exit_code == 0 and "the pod's token for api://AzureADTokenExchange" in result.output


def test_each_limit_is_shown_with_its_source_and_policies_come_from_any_file(tmp_path):
    def policy(name, namespace, **spec):
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRunPolicy", "metadata": metadata, "spec": spec}

    tools = [{"name": "export_*", "timeout": "5m"}]
    run = manifest(
        toolServers=[{"name": "crm", "http": {"url": "http://crm/mcp"}, "tools": tools}],
        agent={"env": [{"name": "CRM_API_KEY", "value": "sk-written-out"}]},
    )
    run["metadata"]["namespace"] = "ours"
    policies = (
        policy("team", "ours", default={"toolTimeout": "20s"}, max={"budget": {"costUSD": 2.5}}),
        policy("theirs", "theirs", default={"toolTimeout": "1s"}),
    )
    files = write_manifest(tmp_path / "run.json", run), write_manifest(tmp_path / "policy.yaml", *policies)
    result = CliRunner().invoke(main, ["check", *map(str, files)])

    assert result.exit_code == 0
    assert {
        "costUSD $2.50 the maximum of AgentRunPolicy team",
        "crm export_* 5m the manifest none",
        "crm (others) 20s AgentRunPolicy team none",
    } <= set(words_of(result.stdout))
    assert "spec.toolServers[0].timeout: is not written" in result.stderr
    assert "CRM_API_KEY looks like a key in the agent's own container" in result.stderr
    assert "sk-written-out" not in result.output


@pytest.mark.parametrize(
    "saved",
    [
        RESEARCH.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + RESEARCH.encode(),
        RESEARCH.encode("utf-16"),
        f"---\n---\napiVersion: v1\nkind: ConfigMap\n---\n{RESEARCH}\n---\n".encode(),
        RESEARCH.replace("  name: research", "  name: research\n  labels: {day: 2026-01-01}\n  annotations:").encode(),
        RESEARCH.replace("toolCalls: 200", "toolCalls: 2e2").encode(),
        json.dumps(yaml.safe_load(RESEARCH.replace("leaving", "👋")), indent="\t").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "among other objects", "a date and an empty key", "an exponent", "json with tabs"],
)
def test_a_manifest_as_people_save_it_gives_the_same_result(check, saved):
    result = check(saved)
    assert (result.exit_code, result.output) == (0, check(RESEARCH).output)


@pytest.mark.parametrize(
    ("written", "typed", "message"),
    [
        ("timeout: 15m", "timeout: 1d", "spec.budget.timeout: must be a duration such as"),
        ("timeout: 15m", "timeout: 900", "spec.budget.timeout: must be a duration such as"),
        ("timeout: 15m", "timeout: 721h", "to 720h"),
        ("    timeout: 15m\n", "", "spec.budget.timeout: is required"),
        ("timeout: 15m", "timeout: 15m\n    timeout: 1h", "the key timeout is written twice"),
        ("toolCalls: 200", "costUSD: $5", "spec.budget.costUSD: must be a number"),
        ("toolCalls: 200", "costUSD: .nan", "spec.budget.costUSD"),
        ("toolCalls: 200", "toolCalls: yes", "spec.budget.toolCalls"),
        (
            "idleTimeout: 2s",
            "idletimeout: 2s",
            "toolServers[0].idletimeout: is not a known field; did you mean idleTimeout?",
        ),
        ("    - name: tools", "    - runs: {template: [a]}\n      name: tools", "did you mean templates?"),
        ("    toolCalls: 200", "  toolCalls: 200", "spec.toolCalls: does not belong here"),
        ("    toolCalls", "\ttoolCalls", "line 10: not valid YAML"),
        ("name: tools", "name: curfew", "spec.toolServers[0].name: curfew is reserved"),
        ("http://research", "http://me:hunter2@research", "http.url: must be an http:// or https:// URL"),
        (":8080/mcp", ":80800/mcp", "http.url: must be an http:// or https:// URL"),
        ("      containers:", "      hostPID: true\n      containers:", "spec.template.spec.hostPID: must not be true"),
        ("[python, -u, -c]", "[sleep, 5]", "command[1]: must be text; put it in quotes"),
        ("kind: AgentRun", "kind: Agentrun", "kind: must be 'AgentRun'"),
        ("timeout: 15m", "timeout: 2d", "a day is 24h"),
        ("  budget:", "  activeDeadlineSeconds: 900\n  budget:", "is a Job's field; write spec.budget.timeout"),
        ("  budget:", "  backoffLimit: 3\n  budget:", "spec.backoffLimit: is a Job's field; remove it"),
        ("      containers:", "      backoffLimit: 3\n      containers:", "spec.backoffLimit: is a Job's field"),
        ("  budget:", "  deadline: 1h\n  budget:", "spec.deadline: is not a known field; those here are budget,"),
        ("  budget:", "  containers: []\n  budget:", "it goes under spec.template.spec"),
        ("command:", "comand:", "spec.template.spec.containers[0].comand: is not a known field; did you mean command?"),
        ("name: research\n", "name: Research\n", "metadata.name: must be lower-case"),
    ],
)
def test_a_mistake_is_refused_with_its_field(check, written, typed, message):
    assert written in RESEARCH
    result = check(RESEARCH.replace(written, typed, 1))
    assert result.exit_code == 1
    assert message in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("written", "typed", "warning"),
    [
        ("toolCalls: 200", "costUSD:", "run.yaml: spec.budget.costUSD: has no value"),
        (
            "      containers:",
            "      warpDrive: true\n      containers:",
            "spec.template.spec.warpDrive: is not a known",
        ),
    ],
)
def test_what_may_be_a_mistake_is_named(check, written, typed, warning):
    result = check(RESEARCH.replace(written, typed, 1))
    assert result.exit_code == 0 and warning in result.stderr


def test_a_providers_settings_are_shown(check):
    provider = {"name": "llm", "api": "OpenAI", "models": ["gpt-5*"], "maxOutputTokens": 900, "billsAfterHangUp": False}
    shown = check(yaml.safe_dump(manifest(modelProviders=[provider | {"deployments": {"prod": "gpt-5"}}]))).stdout
    assert "models gpt-5*, maxOutputTokens 900, unpriced Refuse, otherEndpoints Refuse, billsAfterHangUp false" in shown
    assert "deployments prod=gpt-5" in shown


def test_a_template_is_resolved_and_each_value_has_its_source(check):
    crm = {"name": "crm", "http": {"url": "http://crm/mcp"}}
    template = template_of(manifest(budget={"costUSD": 5}, toolServers=[crm | {"timeout": "20s"}]))
    run = run_from("coder", budget={"costUSD": 2}, toolServers=[crm | {"idleTimeout": "5s"}])

    assert {
        "timeout 10m AgentRunTemplate coder",
        "costUSD $2.00 the manifest",
        "crm (all) 20s AgentRunTemplate coder 5s the manifest",
        "toolServers[crm].http.url the manifest",
        "template AgentRunTemplate coder",
    } <= set(words_of(check(yaml.safe_dump_all([run, template])).stdout))
    assert "the files hold no AgentRunTemplate coder" in check(yaml.safe_dump(run)).stderr


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"timeZone": "Berlin"}, "spec.timeZone: is not a known time zone"),
        ({"timeZone": "../etc"}, "spec.timeZone: is not a known time zone"),
        ({"limits": [{"period": "Day", "costUSD": 9}]}, "spec.budget.costUSD: is required, since AgentRunQuota team"),
    ],
)
def test_a_quota_is_checked_and_so_are_the_runs_under_it(check, spec, message):
    result = check(yaml.safe_dump_all([quota(**spec), manifest()]))
    assert result.exit_code == 1 and message in result.stderr


BOMB = "kind: AgentRun\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no AgentRun"),
        (b"just some words", "must be a Kubernetes object"),
        (RESEARCH.replace("An agent", "Caf\xe9").encode("latin-1"), "not valid YAML"),
        (b"#" * 2_000_000, "larger than the limit of 1 MiB"),
        (b"[" * 5000, "nested too deeply"),
        (BOMB, "with its aliases expanded"),
        (b"&a [*a]", "with its aliases expanded"),
    ],
    ids=["empty", "prose", "latin-1", "huge", "deep", "alias bomb", "endless alias"],
)
def test_a_file_that_is_no_manifest_is_refused(check, content, message):
    result = check(content)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_name_that_can_never_match_is_found_in_a_template_that_no_run_uses_yet(check):
    agent = {"preset": "Codex", "tools": [{"name": "Read(.env)", "maxCalls": 0}]}
    result = check(json.dumps(template_of(manifest(agent={"command": ["codex"]}, agent_field=agent), "coder")))
    assert result.exit_code == 1 and '"Read(.env)" can never match' in result.output
