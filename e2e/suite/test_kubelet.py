"""What Curfew relies on a kubelet for. These run on the real one too, which keeps the stand-in honest."""

import psutil
import pytest

from e2e.clusters.namespace import is_ready
from tests.support.polling import until

pytestmark = pytest.mark.kubelet
SHARED = {"name": "shared", "mountPath": "/shared"}


@pytest.fixture
def shell(cluster):
    def container(name, script, **more):
        return {"name": name, "image": cluster.image, "command": ["sh", "-c", script], **more}

    return container


@pytest.fixture
def create(namespace):
    def pod(*containers, annotations=None, volumes=(), **spec):
        volumes = [{"name": "shared", "emptyDir": {}}, *volumes]
        spec = {"containers": containers, "restartPolicy": "Never", "volumes": volumes, **spec}
        return namespace.create("pods", {"metadata": {"name": "pod", "annotations": annotations}, "spec": spec})

    return pod


def ended(pod):
    return pod["status"]["phase"] in {"Succeeded", "Failed"}


def test_a_lowered_deadline_ends_the_main_container_and_then_its_sidecar(namespace, shell, create):
    sidecar = shell(
        "sidecar",
        "trap 'echo sidecar >>/shared/order; cat /shared/order >/dev/termination-log; exit' TERM; sleep 600 & wait",
        restartPolicy="Always",
        volumeMounts=[SHARED],
        lifecycle={"preStop": {"exec": {"command": ["sh", "-c", "echo hook >>/shared/order"]}}},
    )
    goodbye = "until [ -s /shared/order ]; do sleep 1; done; sleep 1; echo main >>/shared/order; exit 0"
    main = shell("main", f"trap '{goodbye}' TERM; echo up; sleep 600 & wait", volumeMounts=[SHARED])
    create(main, initContainers=[sidecar])
    namespace.wait("pods", "pod", is_ready)
    until(lambda: namespace.logs("pod", "main"), "the trap")

    namespace.patch("pods", "pod", {"spec": {"activeDeadlineSeconds": 1}})

    status = namespace.wait("pods", "pod", ended)["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
    assert status["initContainerStatuses"][0]["state"]["terminated"]["message"] == "hook\nmain\nsidecar\n"
    assert namespace.logs("pod", "main") == "up\n"


def test_a_first_process_without_a_handler_ignores_sigterm(namespace, shell, create):
    create(shell("main", "exec sleep 600"), terminationGracePeriodSeconds=2)
    namespace.wait("pods", "pod", is_ready)

    namespace.patch("pods", "pod", {"spec": {"activeDeadlineSeconds": 1}})

    pod = namespace.wait("pods", "pod", ended)
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 137


def test_a_changed_annotation_reaches_its_file_quoted_as_go_does(namespace, shell, create):
    items = [{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]
    mounts = [{"name": "notes", "mountPath": "/notes"}]
    script = "until grep ^note= /notes/all; do sleep 0.2; done"
    create(shell("main", script, volumeMounts=mounts), volumes=[{"name": "notes", "downwardAPI": {"items": items}}])
    namespace.wait("pods", "pod", is_ready)

    namespace.patch("pods", "pod", {"metadata": {"annotations": {"note": 'é "a"\n\\\x1b\u200b'}}})

    namespace.wait("pods", "pod", ended)
    assert namespace.logs("pod") == r'note="é \"a\"\n\\\x1b\u200b"' + "\n"


def test_variables_are_expanded_and_a_long_termination_message_is_cut(namespace, shell, create):
    env = [{"name": "A", "value": "a"}, {"name": "B", "value": "$(A) $$(A) $(C)"}]
    script = 'echo "$B"; printf %05000d 7 >/dev/termination-log; exit 3'
    create(shell("main", script, env=env))

    pod = namespace.wait("pods", "pod", ended)

    end = pod["status"]["containerStatuses"][0]["state"]["terminated"]
    assert (pod["status"]["phase"], end["exitCode"], end["message"]) == ("Failed", 3, "7".zfill(4096))
    assert namespace.logs("pod") == "a $(A) $(C)\n"


@pytest.mark.local
def test_a_killed_container_takes_its_detached_descendants_along(cluster, namespace, shell, create):
    create(shell("main", "(env -i setsid sleep 600 & echo $!); exec sleep 600"))
    pod = namespace.wait("pods", "pod", is_ready)
    orphan = psutil.Process(int(until(lambda: namespace.logs("pod"), "the orphan's id")))

    cluster.kill_container(pod, "main")

    assert not orphan.is_running()


@pytest.mark.local
def test_a_pod_on_a_lost_node_stays_terminating(cluster, namespace, shell, create):
    with cluster.spare_node() as node:
        create(shell("main", "exec sleep 600"), **node.placement)
        namespace.wait("pods", "pod", is_ready)

        node.lose()
        namespace.delete("pods", "pod", gracePeriodSeconds=1)

        assert namespace.wait("pods", "pod", lambda pod: not is_ready(pod))["status"]["phase"] == "Running"
