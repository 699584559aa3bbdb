"""The environments and command of a local run, with variables standing in for Secrets."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from curfew.api.notifying import NOTIFY_KEY_VARIABLE, NOTIFY_URL_VARIABLE
from curfew.api.resources.run import GatewayOptions
from curfew.api.resources.template import Container
from curfew.api.wire.base import encode
from curfew.api.wire.plan import PLAN_VARIABLE, Plan, SecretKey
from curfew.local.preparation import Prepared
from curfew.rules.spec import keys
from curfew.rules.spec.credentials import secret_key
from curfew.rules.spec.environment import (
    NO_PROXY_VARIABLES,
    agent_environment,
    replaced_urls,
    sdk_variables,
    with_localhost,
    without_needless_defaults,
)
from curfew.rules.spec.planning import gateway_secrets

_REFERENCE = re.compile(r"\$(\$)|\$\(([^)]*)\)")
# A variable that repeats a Secret is hidden too, unless the value is so short that it may be chance.
_SHORTEST_KEY = 20


class RunFailure(Exception):
    """`curfew run` itself cannot go on. The text says why."""


class Environments:
    def __init__(self, prepared: Prepared, inherited: Mapping[str, str], renamed: Mapping[SecretKey, str]) -> None:
        self._prepared, self.inherited, self.renamed = prepared, dict(inherited), renamed
        spec = prepared.run.spec
        self.secrets = {
            f"{secret.name}/{secret.key}": os.fsencode(self._read(secret))
            for secret in sorted(gateway_secrets(spec, in_pod=False))
        }
        self._gateways_own = {
            variable.name: self._read(secret_key(variable.value_from)) if variable.value_from else variable.value or ""
            for variable in (spec.gateway or GatewayOptions()).env
        }
        # No agent of a tree gets any gateway's secrets, and one that is missing shows before anything starts.
        held = {secret for one in prepared.tree.specs for secret in keys.all_gateway_secrets(one, in_pod=False)}
        hidden = {self._set_variable(secret) for secret in sorted(held)}
        withheld = keys.model_keys_in(inherited) if keys.withholds_model_keys(prepared.plan, prepared.policies) else []
        self._unused_keys = [variable for variable in withheld if variable not in hidden]
        hidden.update(withheld, inherited.keys() & {NOTIFY_URL_VARIABLE, NOTIFY_KEY_VARIABLE})
        values = {inherited[name] for name in hidden if len(inherited[name]) >= _SHORTEST_KEY}
        self.public = {name: value for name, value in inherited.items() if name not in hidden and value not in values}

    def notes(self) -> Iterator[str]:
        """What became of the model keys and the login, where the manifest does not say."""
        plan = self._prepared.plan
        for provider in plan.providers:
            for secret in (provider.api_key, *provider.headers.values()):
                if isinstance(secret, SecretKey) and secret.name in (keys.SHELL_SECRET, keys.SHELL_BEARER_SECRET):
                    host = urlsplit(provider.url).netloc
                    yield f"{secret.key} stays in the gateway, which meters its calls to {host}"
            if provider.is_keyless:
                yield f"calls to {provider.name} are signed with your AWS profile, which the agent can read too"
            if provider.passes_login:
                host = urlsplit(provider.url).netloc
                yield f"the agent's own login is passed on to {host} and kept nowhere; dollars are list prices"
        for variable in self._unused_keys:
            key, note = (
                keys.MODEL_KEYS[variable],
                f"{variable} is kept from the agent, since it would go around the limits",
            )
            if variable in sdk_variables(plan, ""):
                continue
            is_served = key.url_variables and key.url_variables[0] in sdk_variables(plan, "")
            yield note if is_served else f"{note}; if the agent needs it, {keys.lines_to_write(variable)}"

    def for_gateway(self, plan: Plan) -> dict[str, str]:
        return self.public | self._gateways_own | {PLAN_VARIABLE: encode(plan).decode()}

    def for_agent(self, gateway_address: str) -> dict[str, str]:
        curfews = agent_environment(self._prepared.plan, gateway_address) | self._prepared.run.spec.input_variable
        names = {*self.public, *(variable.name for variable in self._agent.env or ())}
        if self._has_a_default_aws_profile():
            names.add("AWS_PROFILE")
        curfews = without_needless_defaults(curfews, names)
        own = self.public | {variable.name: variable.value for variable in self._agent.env or () if variable.value}
        env = self.public | curfews | replaced_urls(own, self._prepared.plan)
        for variable in self._agent.env or ():
            reference = variable.as_json().get("valueFrom", {}).get("secretKeyRef")
            if variable.name in curfews:
                continue
            if reference:
                name = self._variable(SecretKey(name=reference.get("name"), key=reference.get("key")))
                env |= {variable.name: self.public[name]} if name in self.public else {}
            elif "valueFrom" not in variable.as_json():
                env[variable.name] = _expand(variable.value or "", env)
        no_proxy = next(filter(None, map(env.get, NO_PROXY_VARIABLES)), "")
        return env | {name: with_localhost(env.get(name) or no_proxy) for name in NO_PROXY_VARIABLES}

    def agent_command(self, env: Mapping[str, str]) -> list[str]:
        return [_expand(word, env) for word in (*(self._agent.command or ()), *(self._agent.args or ()))]

    @property
    def _agent(self) -> Container:
        return self._prepared.run.spec.template.spec.containers[0]

    def _has_a_default_aws_profile(self) -> bool:
        files = Path(self.public["HOME"], ".aws").glob("c*") if "HOME" in self.public else ()
        return any(path.is_file() and os.access(path, os.R_OK) and b"[default]" in path.read_bytes() for path in files)

    def _variable(self, secret: SecretKey) -> str:
        return self.renamed.get(secret, secret.key)

    def _read(self, secret: SecretKey) -> str:
        value = self.inherited[self._set_variable(secret)]
        return f"Bearer {value.strip()}" if secret.name == keys.SHELL_BEARER_SECRET else value

    def _set_variable(self, secret: SecretKey) -> str:
        if (variable := self._variable(secret)) not in self.inherited:
            raise RunFailure(
                f"the key {secret.key} of the Secret {secret.name} is read from the variable {variable}, which is "
                f"not set; set it, or name another with --secret {secret.name}/{secret.key}=VARIABLE"
            )
        return variable


def _expand(text: str, env: Mapping[str, str]) -> str:
    """As the kubelet does: `$(NAME)` is replaced where NAME is known, and `$$` is `$`."""
    return _REFERENCE.sub(lambda match: match[1] or env.get(match[2], match[0]), text)
