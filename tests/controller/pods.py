"""Builds pods from manifests, and reads them as a kubelet does."""

import re

from curfew.controller.config import GatewayDefaults
from curfew.controller.pod.build import build_pod
from tests.controller.fake_api import START
from tests.support.manifests import manifest, resolved


def built_pod(defaults=None, **spec):
    made = resolved(manifest(**spec), START)
    gateway = GatewayDefaults.model_validate({"image": "curfew", **(defaults or {})})
    return build_pod(made.run, "pod", made.plan, gateway, START)


def pod_spec(defaults=None, **spec):
    return built_pod(defaults, **spec)["spec"]


def container(spec, name):
    return next(one for one in spec["initContainers"] + spec["containers"] if one["name"] == name)


def expanded(text, env):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


def environment(container, from_elsewhere=None):
    """`from_elsewhere` has the values of envFrom and valueFrom."""
    env = dict(from_elsewhere or {})
    for variable in container["env"]:
        if "value" in variable:
            env[variable["name"]] = expanded(variable["value"], env)
    return env
