"""Builders for quotas, templates and the runs that use them."""


def _resource(kind, name, spec, labels=None):
    metadata = {"name": name} | ({"labels": labels} if labels else {})
    return {"apiVersion": "curfew.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def quota(name="team", **spec):
    return _resource("AgentRunQuota", name, spec)


def cluster_quota(name="all", **spec):
    return _resource("ClusterAgentRunQuota", name, spec)


def policy(name="team", **spec):
    return _resource("AgentRunPolicy", name, spec)


def template_of(run, name="coder", labels=None):
    """A template with all of a run's spec."""
    return _resource("AgentRunTemplate", name, run["spec"], labels)


def cluster_template(run, name="standard", labels=None, **spec):
    return _resource("ClusterAgentRunTemplate", name, run["spec"] | spec, labels)


def run_from_cluster(template_name="standard", name="run", labels=None, **spec):
    ref = {"kind": "ClusterAgentRunTemplate", "name": template_name}
    return _resource("AgentRun", name, {"templateRef": ref, **spec}, labels)


def run_from(template_name, name="run", labels=None, **spec):
    return _resource("AgentRun", name, {"templateRef": {"name": template_name}, **spec}, labels)


def team(*templates, **entry):
    """The entry of `toolServers` that makes these templates tools."""
    return {"name": "team", "runs": {"templates": list(templates)}, "timeout": "10m", **entry}
