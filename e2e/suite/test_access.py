"""Who may do what: the operator, and the people who get the chart's roles."""

from contextlib import suppress

import pytest
import yaml

from e2e.clusters.api import Refused
from e2e.clusters.workloads import Run, ending
from tests.support.polling import until

OPERATOR = "system:serviceaccount:curfew-system:curfew"


def may(namespace, user, *action):
    with suppress(Refused):
        return bool(namespace.kubectl("auth", "can-i", *action, f"--as={user}"))
    return False


def grant(namespace, user, role):
    namespace.kubectl("create", "rolebinding", f"{user}-{role}", f"--clusterrole={role}", f"--user={user}")
    until(lambda: may(namespace, user, "list", "agentruns"), "the binding to count")


def create_as(namespace, user):
    manifest = yaml.safe_dump(Run(namespace, "run").manifest(""))
    return namespace.kubectl("create", "--filename=-", f"--as={user}", stdin=manifest)


def test_the_operator_reads_no_secrets_or_logs_and_enters_no_pod(namespace):
    assert may(namespace, OPERATOR, "create", "pods")
    for action in "get secrets", "list secrets", "get pods --subresource=log", "create pods --subresource=exec":
        assert not may(namespace, OPERATOR, *action.split()), action


def test_a_run_may_not_be_created_by_someone_who_may_not_create_pods(namespace):
    grant(namespace, "pipeline", "curfew-editor")

    with pytest.raises(Refused, match=f"pipeline may not create pods in the namespace {namespace.name}"):
        create_as(namespace, "pipeline")


def test_the_built_in_edit_role_may_create_runs_but_not_write_policy_or_status(namespace):
    grant(namespace, "developer", "edit")

    create_as(namespace, "developer")

    assert ending(Run(namespace, "run").finished()) == ("Succeeded", "Completed")
    assert not may(namespace, "developer", "create", "agentrunpolicies")
    assert not may(namespace, "developer", "patch", "agentruns", "--subresource=status")


def test_a_viewer_sees_a_run_and_only_a_stopper_stops_it(namespace, start):
    run = start("sleep(600)")
    grant(namespace, "auditor", "view")
    grant(namespace, "on-call", "curfew-stopper")
    stop = "annotate", "agentrun", run.name, "curfew.dev/stop=paged"

    assert namespace.kubectl("get", "agentruns", "--output=name", "--as=auditor") == "agentrun.curfew.dev/run\n"
    with pytest.raises(Refused, match="Forbidden"):
        namespace.kubectl(*stop, "--as=auditor")
    with pytest.raises(Refused, match="may not edit a budget"):
        longer = '--patch={"spec": {"budget": {"timeout": "9h"}}}'
        namespace.kubectl("patch", "agentrun", run.name, "--type=merge", longer, "--as=on-call")
    namespace.kubectl(*stop, "--as=on-call")

    assert ending(run.finished()) == ("Stopped", "StopRequested")
    assert not may(namespace, "on-call", "create", "agentruns")
    assert not may(namespace, "on-call", "delete", "agentruns")
