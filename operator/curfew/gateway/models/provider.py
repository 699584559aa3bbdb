"""Serves one declared provider to the agent, under `/models/<name>/`."""

from dataclasses import replace

from aiohttp import web
from multidict import CIMultiDict

from curfew.api.codes import Kind
from curfew.api.wire.plan import ProviderPlan
from curfew.gateway.buffers import check_size
from curfew.gateway.call import Calls
from curfew.gateway.faults import Overloaded, TooLarge
from curfew.gateway.models.background import BackgroundExchange, Onlooker, Stored, response_that_was
from curfew.gateway.models.counting import Counting
from curfew.gateway.models.estimate import Estimate
from curfew.gateway.models.exchange import ModelExchange, Outbound, ProviderLink
from curfew.gateway.models.memory_gate import ASSUMED_BYTES, MemoryGate, MemoryShare
from curfew.gateway.models.metered import MeteredExchange
from curfew.gateway.models.prices import PriceList
from curfew.gateway.models.refusals import Refusals
from curfew.gateway.models.reply import ModelReply, error_response, status_of
from curfew.gateway.models.traffic import ToolObserver, report_results
from curfew.gateway.models.upstream import ProviderUpstream
from curfew.gateway.network import Network
from curfew.rules.bills.prompts import Prompts
from curfew.rules.call.admission import CallRequest
from curfew.rules.dialects import dialect_of
from curfew.rules.dialects.base import METHODS_WITHOUT_BODY, Endpoint, Route
from curfew.rules.dialects.document import BadRequest
from curfew.rules.run.entries import Opened
from curfew.rules.run.meter import Bill

_TRACE_HEADERS = ("traceparent", "tracestate")
_JSON_TYPES = ("application/json", "application/json; charset=utf-8")


def make_providers(calls: Calls, network: Network, observer: ToolObserver | None = None) -> dict[str, "Provider"]:
    memory = MemoryGate()
    return {plan.name: Provider(plan, calls, network, memory, observer) for plan in calls.plan.providers}


class Provider:
    def __init__(
        self, plan: ProviderPlan, calls: Calls, network: Network, memory: MemoryGate, observer: ToolObserver | None
    ) -> None:
        self.path = f"/models/{plan.name}"
        self._plan, self._calls, self._memory, self._dialect = plan, calls, memory, dialect_of(plan)
        self._link = ProviderLink(self._dialect, ProviderUpstream(network, self._dialect, calls), calls, observer)
        self._prices, self._prompts = PriceList(self._dialect, calls.plan), Prompts()
        self._background: dict[str, BackgroundExchange] = {}
        self._refusals = Refusals(self._dialect, self._prices, calls, self._link.responses)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            # On this status Codex falls back to HTTP.
            return self._turn_away(426, "WebSocket APIs are not relayed; use HTTP")
        upstream, share = self._link.upstream, MemoryShare(self._memory)
        with upstream.network.buffers.lease() as lease:

            def let_go() -> None:
                lease.set(0)
                share.resize(0)

            try:
                path = request.rel_url.raw_path.removeprefix(self.path).removeprefix("/")
                if not (route := self._dialect.route(request.method, path)):
                    return self._turn_away(404, f"the {self._plan.api} API has no such path")
                self._dialect.check_options(route, request.rel_url.raw_query_string, request.headers)
                if route.watches_response and (answer := self._tell_of_cut(route, request)):
                    return answer
                url = upstream.url_of(route.path, request.rel_url.raw_query_string)
                headers = upstream.headers_for(request.headers)
                outbound = Outbound(request.method, url, headers, ModelReply(request, self._dialect), lease, let_go)
                if request.method not in METHODS_WITHOUT_BODY:
                    await _read_body(request, outbound, share)
                estimate = await self._estimate(route.endpoint, route, outbound, request) if route.endpoint else None
                exchange = self._open(route, outbound, estimate)
                exchange.start()
                try:
                    return await outbound.reply.serve()
                finally:
                    exchange.hang_up()
            except BadRequest as problem:
                return self._turn_away(400, str(problem))
            except RecursionError:
                return self._turn_away(400, "the body is nested too deeply")
            except web.RequestPayloadError:
                return self._give_up_on_body(request)
            except (TooLarge, Overloaded) as problem:
                return self._turn_away(413 if isinstance(problem, TooLarge) else 503, str(problem))
            finally:
                share.resize(0)

    async def cancel_orphan(self, opened: Opened) -> None:
        """Any other call was cancelled when its connection died with the gateway."""
        if response_id := opened.handle.get("response"):
            await Stored(self._link, response_id, opened.handle["scope"]).cancel()

    async def _estimate(
        self, endpoint: Endpoint, route: Route, outbound: Outbound, request: web.BaseRequest
    ) -> Estimate:
        calls, dialect = self._calls, self._dialect
        written = CIMultiDict((name, value) for name, value in self._plan.headers.items() if isinstance(value, str))
        if tier := dialect.tier_in(outbound.headers) | dialect.tier_in(written):
            route = replace(route, tier={**route.tier, **tier})
        takes_cap = dialect.takes_caps and route.name not in self._link.capless
        estimate = Estimate(endpoint, route, self._plan, self._prices, self._prompts, takes_cap=takes_cap)
        await self._memory.work_through(estimate.read(outbound.body or b""))
        outbound.body, outbound.is_streamed = None, estimate.intent.is_streamed
        # In another charset, such as UTF-7, the same bytes would be another request.
        if outbound.headers.get("Content-Type", "").lower() not in _JSON_TYPES:
            outbound.headers["Content-Type"] = "application/json"
        if self._link.observer:
            report_results(estimate, self._link.observer)
        is_refused = calls.run_state.condition.cause or self._refusals.of_models(estimate)
        if not is_refused and (count := estimate.count_needed(calls.ceilings - calls.run_state.committed)):
            estimate.take_count(
                await Counting(self._link, count, outbound, ModelReply(request, self._dialect)).tokens()
            )
        return estimate

    def _open(self, route: Route, outbound: Outbound, estimate: Estimate | None) -> ModelExchange:
        plan, link = self._plan, self._link
        request = CallRequest(
            kind=Kind.MODEL,
            server=plan.name,
            method=route.name,
            timeout=plan.timeout,
            idle_timeout=plan.idle_timeout,
            trace={name: outbound.headers[name] for name in _TRACE_HEADERS if name in outbound.headers},
        )
        if route.watches_response and (subject := self._background.get(route.response_id or "")):
            return Onlooker(link, request, outbound, subject)
        if not estimate:
            request.refusal = self._refusals.of_route(route)
            if fee := route.flat_fee:
                request.price = lambda left, free: Bill(cost_usd=fee)
            return ModelExchange(link, request, outbound)
        request.model, request.price = estimate.models[0] or None, estimate.demand.reserve
        request.refusal, request.demand = self._refusals.of_models(estimate), estimate.demand
        if estimate.intent.is_background:
            return BackgroundExchange(link, request, outbound, estimate, self._background)
        return MeteredExchange(link, request, outbound, estimate)

    def _tell_of_cut(self, route: Route, request: web.BaseRequest) -> web.Response | None:
        if not (cut := self._calls.run_state.cut_task(self._plan.name, route.response_id or "")):
            return None
        if request.query.get("stream") == "true":
            return error_response(self._dialect, status_of(cut.line), cut.explanation, cut.line.reason)
        return response_that_was(cut)

    def _give_up_on_body(self, request: web.BaseRequest) -> web.Response:
        # Else aiohttp would read on, meet the same error, and log it as a failure of the gateway's.
        request.content.feed_eof()
        response = self._turn_away(400, "the body does not agree with its Content-Encoding or its length")
        response.force_close()
        return response

    def _turn_away(self, status: int, problem: str) -> web.Response:
        return error_response(self._dialect, status, f"Curfew: {problem}.")


async def _read_body(request: web.BaseRequest, outbound: Outbound, share: MemoryShare) -> None:
    declared = request.content_length
    check_size(declared or 0)
    is_known = declared is not None and "Content-Encoding" not in request.headers
    await share.wait(declared or 0 if is_known else ASSUMED_BYTES)
    outbound.body = await outbound.lease.read(request.content, declared)
    share.resize(len(outbound.body))
