"""The API server and the models refuse the same manifests, and both name the field."""

import copy
import re

import pytest

from curfew.api.resources.manifest import ManifestError, validate
from curfew.api.resources.run import AgentRun
from e2e.clusters import api
from e2e.clusters.api import Refused

AS_KUBECTL = "fieldValidation=Strict&dryRun=All"
SECRET = {"secretKeyRef": {"name": "crm", "key": "TOKEN"}}
STORED_KEY = {"accessKeyID": SECRET, "secretAccessKey": SECRET}
ROLE = {"region": "eu-west-1", "roleARN": "arn:aws:iam::111122223333:role/agents"}
GOOD = {
    "apiVersion": "curfew.dev/v1alpha1",
    "kind": "AgentRun",
    "metadata": {"name": "run"},
    "spec": {
        "budget": {"timeout": "1h30m", "wrapUp": "30s", "gracePeriod": "1.5s", "toolCalls": 0, "costUSD": 2.5},
        "toolServers": [
            {
                "name": "crm",
                "http": {"url": "http://crm.tools/mcp", "headers": [{"name": "Authorization", "valueFrom": SECRET}]},
                "tools": [{"name": "create_*", "verifyWith": "get", "record": ["arguments.id"], "timeout": "500ms"}],
            },
            {"name": "files", "stdio": {"command": ["serve"], "image": "node:22"}},
        ],
        "modelProviders": [
            {"name": "openai", "api": "OpenAI", "apiKey": SECRET},
            {"name": "bedrock", "api": "Bedrock", "aws": dict(ROLE)},
            {
                "name": "vertex",
                "api": "Gemini",
                "url": "https://models.test",
                "google": {"audience": "//iam.test/ours"},
            },
            {"name": "claude", "api": "Anthropic", "anthropic": {"organizationID": "o", "federationRuleID": "r"}},
        ],
        # It waits for this parent, so no pod is made.
        "parentRef": {"name": "absent"},
        "template": {
            "metadata": {"labels": {"team": "a"}},
            "spec": {"containers": [{"name": "agent", "image": "python", "workingDir": "/"}]},
        },
    },
}
AGENT = "spec.template.spec.containers[0]"
CRM = "spec.toolServers[0]"
OURS = [{"name": "curfew-secrets", "mountPath": "/stolen"}]

# The field to set, its value (None removes it), and the field to blame where that is another.
MISTAKES = [
    ("metadata.name", "n" * 64, None),
    ("spec.budget.timeout", "1d", None),
    ("spec.budget.timeout", "721h", None),
    ("spec.budget.timeout", "0s", None),
    ("spec.budget.timeout", 30, None),
    ("spec.budget.gracePeriod", "500ms", None),
    ("spec.budget.wrapUp", "2h", None),
    ("spec.budget.toolCalls", -1, None),
    ("spec.budget.costUSD", "$5", None),
    ("spec.budget.timeOut", "1m", None),
    ("spec.ttlAfterFinished", "-1s", None),
    (f"{CRM}.name", "curfew", None),
    (f"{CRM}.name", "My_CRM", None),
    (f"{CRM}.name", "files", "spec.toolServers"),
    (f"{CRM}.stdio", {"command": ["serve"]}, CRM),
    (f"{CRM}.http", None, CRM),
    (f"{CRM}.http.url", "crm.tools/mcp", None),
    (f"{CRM}.http.url", "https://me:secret@crm.tools/mcp", None),
    (f"{CRM}.http.transport", "WebSocket", None),
    (f"{CRM}.http.headers[0].value", "both", f"{CRM}.http.headers[0]"),
    (f"{CRM}.http.headers", [{"name": "A", "value": "a\r\nB: b"}], f"{CRM}.http.headers[0].value"),
    (f"{CRM}.http.headers[0].valueFrom.secretKeyRef.key", "../token", None),
    (f"{CRM}.tools[0].verifyWith", "create_*", None),
    (f"{CRM}.tools[0].record", ["id"], f"{CRM}.tools[0].record[0]"),
    ("spec.toolServers[1].stdio.command", [], None),
    ("spec.toolServers[1].stdio.volumeMounts", OURS, "spec.toolServers[1].stdio.volumeMounts[0].name"),
    ("spec.modelProviders[0].api", "Azure", None),
    ("spec.modelProviders[0].maxOutputTokens", 0, None),
    ("spec.modelProviders[0].azure", {"tenantID": "t", "clientID": "c"}, "spec.modelProviders[0]"),
    ("spec.modelProviders[1].aws.roleARN", "agents", None),
    ("spec.modelProviders[1].aws.sessionToken", SECRET, "spec.modelProviders[1].aws"),
    ("spec.modelProviders[1].aws", STORED_KEY | ROLE, None),
    ("spec.modelProviders[2].google.audience", "https://kubernetes.default.svc", None),
    ("spec.modelProviders[2].url", None, None),
    ("spec.modelProviders[3].api", "OpenAI", "spec.modelProviders[3].anthropic"),
    ("spec.budget.warnAt", 101, None),
    ("spec.template", None, None),
    ("spec.template.metadata.labels", {"curfew.dev/run-uid": "x"}, None),
    ("spec.template.metadata.finalizers", ["example.com/keep"], None),
    ("spec.template.spec.containers", [], None),
    ("spec.template.spec.restartPolicy", "OnFailure", None),
    ("spec.template.spec.activeDeadlineSeconds", 60, None),
    ("spec.template.spec.terminationGracePeriodSeconds", 60, None),
    ("spec.template.spec.nodeName", "node-1", None),
    ("spec.template.spec.hostNetwork", True, None),
    ("spec.template.spec.hostPID", True, None),
    ("spec.template.spec.shareProcessNamespace", True, None),
    (f"{AGENT}.name", "curfew-gateway", None),
    (f"{AGENT}.restartPolicy", "Always", "spec.template.spec.containers"),
    (f"{AGENT}.env", [{"name": "CURFEW_RUN", "value": "x"}], f"{AGENT}.env[0].name"),
    (f"{AGENT}.volumeMounts", OURS, f"{AGENT}.volumeMounts[0].name"),
]


def changed(path, value):
    manifest = holder = copy.deepcopy(GOOD)
    *steps, last = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", path))
    for step in steps:
        holder = holder[step]
    if value is None:
        del holder[last]
    else:
        holder[last] = value
    return manifest


@pytest.fixture(scope="module")
def scratch(cluster):
    namespace = cluster.namespace()
    yield namespace
    namespace.remove()


@pytest.mark.parametrize(("path", "value", "blamed"), MISTAKES)
def test_a_mistake_is_refused_alike_with_its_field_named(scratch, path, value, blamed):
    manifest, field = changed(path, value), re.escape(blamed or path)
    with pytest.raises(ManifestError, match=field):
        validate(AgentRun, manifest, "run.yaml")
    with pytest.raises(Refused, match=field):
        scratch.cluster.request("POST", f"{api.path('agentruns', namespace=scratch.name)}?{AS_KUBECTL}", manifest)


def test_kubectl_applies_a_good_manifest_unchanged_and_refuses_a_bad_one(namespace):
    validate(AgentRun, GOOD, "run.yaml")
    with pytest.raises(Refused, match=r"spec\.budget\.timeout.*must be a duration such as"):
        namespace.apply(changed("spec.budget.timeout", "1d"))
    namespace.apply(GOOD)
    assert namespace.get("agentruns", "run")["spec"] == GOOD["spec"]


def test_only_the_ttl_and_the_limits_can_change(namespace):
    namespace.create("agentruns", GOOD)
    edits = {
        "spec.budget.maxTimeout": changed("spec.budget.maxTimeout", "9h"),
        "spec.budget.gracePeriod": changed("spec.budget.gracePeriod", "59s"),
        "spec.toolServers": changed(f"{CRM}.tools[0].timeout", "1s"),
        "spec.template": changed(f"{AGENT}.workingDir", "/a/field/that/the/schema/lacks"),
        "spec.gateway": changed("spec.gateway", {"env": []}),
        "spec.parentRef": {"spec": {"parentRef": None}},
    }
    for field, edit in edits.items():
        with pytest.raises(Refused, match=f"{field}: .*cannot be changed"):
            namespace.patch("agentruns", "run", {"spec": edit["spec"]})
    assert namespace.patch("agentruns", "run", {"spec": {"ttlAfterFinished": "1h"}})["spec"]["ttlAfterFinished"] == "1h"
    assert namespace.patch("agentruns", "run", {"spec": {"budget": {"timeout": "2h"}}})["metadata"]["generation"] == 3


def test_a_policy_is_checked_too(scratch):
    policy = {**GOOD, "kind": "AgentRunPolicy", "spec": {"max": {"toolTimeout": "forever"}}}
    with pytest.raises(Refused, match=r"spec\.max\.toolTimeout"):
        scratch.create("agentrunpolicies", policy)


def test_kubectl_explains_a_field(cluster):
    assert "From SIGTERM to SIGKILL" in cluster.kubectl("explain", "agentrun.spec.budget.gracePeriod")
