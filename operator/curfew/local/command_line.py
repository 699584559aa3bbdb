"""The AgentRun that a command line means: made from its flags and its agent, or a file's with the flags above it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from re import sub
from typing import Any

from curfew.api.codes import PresetName
from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import Manifests, validate
from curfew.api.resources.run import AgentRun
from curfew.api.text import duration_text
from curfew.local.environments import RunFailure
from curfew.local.preparation import policies_for
from curfew.local.setups import preset_of, provider_of, read_setup
from curfew.rules.agents.setup import Unmeterable
from curfew.rules.spec.limits import Policies
from curfew.rules.spec.own_container import BARE_POD

_SOURCE = "the command line"
_HOUR, _DOLLARS = 3600.0, 5
# The clocks of the examples, and how far `curfew extend` may go.
_WRAP_UP, _TOOL_TIMEOUT, _TOOL_IDLE_TIMEOUT, _MAX_REPEATS, _MAX_TIMEOUT = 120.0, 300.0, 120.0, 5, 24 * _HOUR
_IN_THE_WRAP_UP = ("cd", "git status", "git diff", "git log", "git add", "git commit")


@dataclass(frozen=True)
class Wanted:
    run: AgentRun
    # Variables that stand for the Secrets which were found in the agent's settings.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The flags whose limits are Curfew's own defaults.
    defaulted: Sequence[str] = ()


def wanted_run(
    manifests: Manifests, command: Sequence[str], limits: Budget, name: str | None, shell: Mapping[str, str]
) -> Wanted:
    """The manifests hold one run, or none if there is a command. Raises ManifestError and RunFailure."""
    if not manifests.runs:
        return _made(manifests, command, limits, name, shell)
    if not (command or name or limits.editable):
        return Wanted(manifests.runs[0])
    document = manifests.runs[0].as_written()
    spec, ref = document["spec"], manifests.runs[0].spec.template_ref
    if name:
        document["metadata"]["name"] = name
    if limits.as_json():
        spec["budget"] = spec.get("budget", {}) | limits.as_json()
    written = manifests.runs[0].spec.budget or Budget()
    if limits.timeout and (written.wrap_up or 0) >= limits.timeout:
        spec["budget"]["wrapUp"] = duration_text(_wrap_up(limits.timeout))
    if limits.timeout and written.max_timeout and written.max_timeout < limits.timeout:
        del spec["budget"]["maxTimeout"]
    has_pod = "container" in spec or any(one.spec.has_pod for one in manifests.templates if ref and one.id == ref.id)
    if command and ref and not has_pod:
        spec.setdefault("template", BARE_POD)
    return Wanted(validate(AgentRun, document, _SOURCE))


def with_allowed(wanted: Wanted, urls: Sequence[str]) -> Wanted:
    """After the manifest's own entries, which may have credentials or limits. Raises ManifestError."""
    if not urls:
        return wanted
    document = wanted.run.as_written()
    network = document["spec"].setdefault("network", {})
    network["allow"] = [
        *network.get("allow", ()),
        *({"url": url if "://" in url else f"https://{url}"} for url in urls),
    ]
    return replace(wanted, run=validate(AgentRun, document, "--allow"))


def secrets_in_settings(command: Sequence[str], shell: Mapping[str, str]) -> dict[str, str]:
    """For a run that resumes one which was made from this command. Raises RunFailure."""
    return _own_provider(preset, command, shell)[1] if (preset := preset_of(command)) else {}


def _own_provider(
    preset: PresetName, command: Sequence[str], shell: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    try:
        return provider_of(read_setup(preset, command, shell))
    except Unmeterable as refusal:
        raise RunFailure(str(refusal)) from None


def _made(
    manifests: Manifests, command: Sequence[str], limits: Budget, name: str | None, shell: Mapping[str, str]
) -> Wanted:
    preset, secrets = preset_of(command), dict[str, str]()
    program = sub("[^a-z0-9]+", "-", PurePath(command[0]).name.lower())[:40].strip("-") or "run"
    policies = policies_for(manifests, None)
    budget, defaulted = limits.as_json(), []
    if limits.cost_usd is None and not policies.sets("cost_usd", below=_DOLLARS):
        budget["costUSD"] = _DOLLARS
        defaulted.append("--cost")
    if limits.timeout is None and not policies.sets("timeout", below=_HOUR):
        budget["timeout"] = duration_text(_HOUR)
        defaulted.append("--timeout")
    timeout = Budget.model_validate(budget).timeout or policies.resolve("timeout", None, "").value
    spec: dict[str, Any] = {"budget": budget | dict(_clocks(timeout, policies, has_preset=bool(preset)))}
    if preset:
        spec["agent"] = _agent(preset, timeout, policies)
        entry, secrets = _own_provider(preset, command, shell)
        spec["modelProviders"] = [entry]
    metadata = {"name": name} if name else {"generateName": f"{program}-"}
    document = {"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRun", "metadata": metadata}
    return Wanted(validate(AgentRun, document | {"spec": spec | {"template": BARE_POD}}, _SOURCE), secrets, defaulted)


def _clocks(timeout: float, policies: Policies, *, has_preset: bool) -> Iterator[tuple[str, object]]:
    if timeout < _MAX_TIMEOUT and not policies.maximum("timeout") and not policies.sets("max_timeout", _MAX_TIMEOUT):
        yield "maxTimeout", duration_text(_MAX_TIMEOUT)
    if has_preset and not policies.sets("wrap_up", below=_wrap_up(timeout)):
        yield "wrapUp", duration_text(_wrap_up(timeout))
    if has_preset and not policies.sets("max_repeats", below=_MAX_REPEATS):
        yield "maxRepeats", _MAX_REPEATS


def _agent(preset: PresetName, timeout: float, policies: Policies) -> dict[str, Any]:
    agent: dict[str, Any] = {"preset": preset.value}
    clocks = ("timeout", "tool_timeout", _TOOL_TIMEOUT), ("idleTimeout", "tool_idle_timeout", _TOOL_IDLE_TIMEOUT)
    for name, limit, seconds in clocks:
        most = policies.maximum(limit)
        if seconds < min(timeout, most.value if most else timeout):
            agent[name] = duration_text(seconds)
    return agent | {"tools": [{"name": f"Bash({line} *)", "allowDuringWrapUp": True} for line in _IN_THE_WRAP_UP]}


def _wrap_up(timeout: float) -> float:
    return min(_WRAP_UP, float(int(timeout / 10)))
