"""Picks the way to a declared server."""

from functools import partial
from pathlib import Path

from curfew.api.codes import Transport
from curfew.api.wire.orders import GROUP_FILE_SUFFIX
from curfew.api.wire.plan import HttpPlan, ProcessPlan, RunsPlan, ServerPlan
from curfew.gateway.child_requests import ChildRequests
from curfew.gateway.mcp.upstreams.base import Stray, Upstream
from curfew.gateway.mcp.upstreams.channel import Channel
from curfew.gateway.mcp.upstreams.cookies import SessionCookies
from curfew.gateway.mcp.upstreams.http import HttpUpstream
from curfew.gateway.mcp.upstreams.runs import RunsUpstream
from curfew.gateway.mcp.upstreams.sessionless import SseUpstream, StdioUpstream
from curfew.gateway.mcp.upstreams.sse_link import SseLink
from curfew.gateway.mcp.upstreams.stdio_links import PipeLink, ProcessLink
from curfew.gateway.network import Network, Peer
from curfew.gateway.oauth import OAuthPeer
from curfew.gateway.tasks import Tasks


def upstream_for(
    network: Network,
    tasks: Tasks,
    sub_agents: ChildRequests,
    home: Path,
    pipes: Path,
    plan: ServerPlan,
    label: str,
    stray: Stray,
) -> Upstream:
    link, channel = plan.link, partial(Channel, label, tasks, home / f"{plan.name}.greeting")
    if isinstance(link, RunsPlan):
        return RunsUpstream(link.templates, sub_agents)
    if isinstance(link, ProcessPlan):
        start = partial(ProcessLink.start, label, tasks, link, network.secrets, home / (plan.name + GROUP_FILE_SUFFIX))
        return StdioUpstream(partial(channel, start), stray, tasks.group())
    if not isinstance(link, HttpPlan):
        start_beside = partial(PipeLink.through_fifos, label, network.secrets, pipes / plan.name)
        return StdioUpstream(partial(channel, start_beside), stray, tasks.group())
    peer = OAuthPeer(network, label, link, link.oauth) if link.oauth else Peer(network, label, link.url, link.headers)
    if link.transport is Transport.SSE:
        return SseUpstream(partial(channel, partial(SseLink.open, peer)), stray, tasks.group())
    return HttpUpstream(peer, SessionCookies(home / f"{plan.name}.cookies"))
