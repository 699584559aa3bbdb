"""What `curfew check` says of a run: each limit with its source, and what deserves a second look."""

import math
import re
from collections.abc import Iterator, Sequence

from curfew.api.resources.budget import Budget
from curfew.api.resources.providers import ModelProvider
from curfew.api.resources.run import RunSpec
from curfew.api.resources.servers import Tool
from curfew.api.resources.values import Header
from curfew.api.text import dollar_text, printable
from curfew.api.wire.plan import AGENT_SERVER, NetworkEntryPlan, ProviderPlan
from curfew.api.wire.sub_agents import Request
from curfew.local.preparation import Prepared, prepare_sub_agent
from curfew.rules.spec.environment import PLACEHOLDER_KEY, sdk_variables
from curfew.rules.spec.limits import BUILT_IN, WRITTEN, Limit, Rejection, Timeouts
from curfew.rules.spec.providers import MODEL_TIMEOUT

_LOOKS_SECRET = re.compile(r"(api|access|secret)[-_]?key|token$|secret$|password|^authorization$", re.IGNORECASE)


def describe(prepared: Prepared) -> Iterator[str]:
    limits, spec = prepared.limits, prepared.run.spec
    yield from _columns(
        [("BUDGET", "LIMIT", "FROM")]
        + [
            (field, *_cells(_traced(limits.budget_limits[name], f"budget.{field}", prepared)))
            for name, field in ((name, str(info.alias)) for name, info in Budget.model_fields.items())
        ]
    )
    rows = []
    listed = {AGENT_SERVER: spec.agent.tools} if spec.agent and spec.agent.preset else {}
    for name, tools in (listed | {server.name: server.tools for server in spec.tool_servers}).items():
        path = "agent" if name == AGENT_SERVER else f"toolServers[{name}]"
        for tool in tools:
            timeouts = _traced_timeouts(limits.timeouts[name, tool.name], f"{path}.tools[{tool.name}]", prepared)
            rows.append(_row(name, tool.name, timeouts, _extras(tool)))
        timeouts = _traced_timeouts(limits.timeouts[name, None], path, prepared)
        rows.append(_row(name, "(others)" if tools else "(all)", timeouts))
    for provider, planned in zip(spec.model_providers, prepared.plan.providers, strict=True):
        total = Limit(provider.timeout, WRITTEN) if provider.timeout else Limit(MODEL_TIMEOUT, BUILT_IN)
        timeouts = Timeouts(total, Limit(provider.idle_timeout, WRITTEN))
        timeouts = _traced_timeouts(timeouts, f"modelProviders[{provider.name}]", prepared)
        rows.append(_row(provider.name, "(models)", timeouts, _provider_extras(provider, planned)))
    for entry in prepared.plan.network or ():
        timeouts = Timeouts(Limit(entry.timeout, "spec.network"), Limit(entry.idle_timeout, "spec.network"))
        rows.append(_row(entry.url, " ".join(entry.methods) or "(requests)", timeouts, _network_extras(entry)))
    if rows:
        yield ""
        yield from _columns([("SERVER", "TOOL", "TIMEOUT", "FROM", "IDLE", "FROM", ""), *rows])
    if parts := [(part, source) for part, source in prepared.origins.items() if not part.startswith("budget")]:
        yield ""
        yield from _columns([("FIELD", "FROM"), *parts])


def _traced(limit: Limit, path: str, prepared: Prepared) -> Limit:
    """A limit that is written in a run's template has that as its source."""
    parts = (source for part, source in prepared.origins.items() if f"{path}.".startswith((f"{part}.", f"{part}[")))
    return Limit(limit.value, next(parts, WRITTEN)) if limit.source == WRITTEN else limit


def _traced_timeouts(timeouts: Timeouts, path: str, prepared: Prepared) -> Timeouts:
    total, idle = f"{path}.timeout", f"{path}.idleTimeout"
    return Timeouts(_traced(timeouts.total, total, prepared), _traced(timeouts.idle, idle, prepared))


def warnings(prepared: Prepared) -> Iterator[str]:
    spec, budget = prepared.run.spec, prepared.limits.budget_limits
    for index, server in enumerate(spec.tool_servers):
        field, own = f"spec.toolServers[{index}]", prepared.limits.timeouts[server.name, None]
        if own.total.source != WRITTEN:
            yield f"{field}.timeout: is not written, so calls to {server.name} get {own.total} from {own.total.source}"
        yield from _written_keys(f"{field}.http.headers", server.http.headers if server.http else [])
    for (server_name, tool), timeouts in prepared.limits.timeouts.items():
        what = printable(f"{server_name}/{tool}" if tool else server_name)
        if timeouts.total.source == WRITTEN and timeouts.total.value > budget["timeout"].value:
            yield f"{what}: its timeout of {timeouts.total} can never fire in a run of {budget['timeout']}"
        if timeouts.idle.source == WRITTEN and timeouts.idle.value >= (timeouts.total.value or math.inf):
            yield f"{what}: its idleTimeout of {timeouts.idle} can never fire before its timeout of {timeouts.total}"
    for index, provider in enumerate(spec.model_providers):
        yield from _written_keys(f"spec.modelProviders[{index}].headers", provider.headers)
    for index, entry in enumerate(spec.network.allow if spec.network else ()):
        yield from _written_keys(f"spec.network.allow[{index}].headers", entry.headers)
    if budget["tokens"].source == WRITTEN and not spec.model_providers:
        yield "spec.budget.tokens: counts only calls through spec.modelProviders, and there is none"
    if spec.agent and not spec.agent.preset and not spec.model_providers:
        yield "spec.agent: with no preset, tools are read from calls through spec.modelProviders, and there is none"
    for index, container in enumerate(spec.template.spec.containers):
        if not container.image:
            yield f"spec.template.spec.containers[{index}].image: is not written, so only `curfew run` can run this"
    yield from _keys_in_the_agent(prepared)
    yield from _sub_agents_that_cannot_start(prepared)


def _sub_agents_that_cannot_start(prepared: Prepared) -> Iterator[str]:
    for name in prepared.plan.templates:
        try:
            prepare_sub_agent(prepared, 1, Request(template=name), prepared.plan.deadline)
        except Rejection as rejection:
            yield f"a call of {name} is rejected, unless its own budget mends this: {printable(str(rejection))}"


def _keys_in_the_agent(prepared: Prepared) -> Iterator[str]:
    spec = prepared.run.spec
    replaced = {name for name, value in sdk_variables(prepared.plan, "").items() if value == PLACEHOLDER_KEY}
    for index, container in enumerate(spec.template.spec.containers):
        field = f"spec.template.spec.containers[{index}]"
        for variable in container.env or ():
            if variable.name in replaced:
                yield f"{field}.env: {variable.name} is replaced by a placeholder, since the gateway holds the key"
            elif _LOOKS_SECRET.search(variable.name):
                yield (
                    f"{field}.env: {printable(variable.name)} looks like a key in the agent's own container; "
                    "calls made with it go around the gateway, so declare it under toolServers or modelProviders"
                )
        if any("secretRef" in source for source in container.as_json().get("envFrom", ())):
            yield f"{field}.envFrom: gives the agent a whole Secret; calls made with its keys go around the gateway"


def _written_keys(field: str, headers: list[Header]) -> Iterator[str]:
    for header in headers:
        if header.value and _LOOKS_SECRET.search(header.name):
            yield f"{field}: {header.name} is written out, for anyone who can read the run; use valueFrom.secretKeyRef"


def _extras(tool: Tool) -> str:
    extras = (
        tool.semantics,
        tool.verify_with and f"verifyWith {tool.verify_with}",
        tool.max_calls is not None and f"maxCalls {tool.max_calls}",
        tool.cost_per_call_usd and f"{dollar_text(tool.cost_per_call_usd)} a call",
        tool.allow_during_wrap_up and "allowDuringWrapUp",
        tool.approval and "needs approval",
    )
    return ", ".join(str(extra) for extra in extras if extra)


def _network_extras(entry: NetworkEntryPlan) -> str:
    extras = (
        (entry.password or entry.headers) and "sets headers",
        entry.semantics,
        entry.max_calls is not None and f"maxCalls {entry.max_calls}",
        entry.allow_during_wrap_up and "allowDuringWrapUp",
        entry.approval and "needs approval",
    )
    return ", ".join(str(extra) for extra in extras if extra)


def _provider_extras(provider: ModelProvider, plan: ProviderPlan) -> str:
    extras = (
        plan.identity and f"the pod's token for {plan.identity.audience}",
        provider.models and f"models {' '.join(provider.models)}",
        provider.max_output_tokens and f"maxOutputTokens {provider.max_output_tokens}",
        f"unpriced {provider.unpriced}",
        f"otherEndpoints {provider.other_endpoints}",
        provider.bills_after_hang_up is not None and f"billsAfterHangUp {str(provider.bills_after_hang_up).lower()}",
        provider.deployments and f"deployments {' '.join(map('='.join, provider.deployments.items()))}",
        provider.prices and f"{len(provider.prices)} of its own prices",
    )
    return ", ".join(str(extra) for extra in extras if extra)


def _row(server: str, tool: str, timeouts: Timeouts, extras: str = "") -> tuple[str, ...]:
    return server, tool, *_cells(timeouts.total), *_cells(timeouts.idle), extras


def _cells(limit: Limit) -> tuple[str, str]:
    return str(limit), "" if limit.value is None else limit.source


def _columns(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    rows = [tuple(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def ignored_without_a_cluster(spec: RunSpec) -> Iterator[str]:
    pod = spec.template.spec
    if spec.parent_ref:
        yield "spec.parentRef is ignored: there is no parent without a cluster"
    if spec.workspace:
        yield "spec.workspace is ignored: here the workspace is the working folder"
    if spec.gateway and spec.gateway.ca_bundle:
        yield "spec.gateway.caBundle is ignored: set SSL_CERT_FILE instead"
    if len(pod.containers) > 1 or pod.init_containers:
        yield "only the template's first container is run"
