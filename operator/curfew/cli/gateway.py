import os
import socket
import ssl
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from curfew.api.wire.plan import PLAN_VARIABLE, Plan
from curfew.api.wire.tickets import TICKET_VARIABLE
from curfew.cli import import_quickly

_FOLDER = click.Path(file_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)


def listen_on(context: click.Context, parameter: click.Parameter, address: str | None) -> socket.socket | None:
    if address is None:
        return None
    host, _, port = address.rpartition(":")
    try:
        if host == "fd":
            return socket.socket(fileno=int(port))
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise click.BadParameter(f"cannot listen on {address}: {error}") from error


@click.command("gateway")
@click.option("--listen", "agent_socket", required=True, callback=listen_on, help="HOST:PORT or fd:N for the agent.")
@click.option("--state", "state_socket", required=True, callback=listen_on, help="The same for probes and state.")
@click.option("--home", required=True, type=_FOLDER, help="A private folder that outlives a restart.")
@click.option("--pod-uid", default="", help="Given in the state, so that the controller knows whose it is.")
@click.option("--orders", type=_FILE, help="The pod's annotations, as the downward API writes them.")
@click.option("--secrets", type=_FOLDER, help="Holds each Secret's keys as NAME/KEY.")
@click.option("--pipes", type=_FOLDER, help="Holds SERVER/in and SERVER/out for servers in other containers.")
@click.option("--agent-files", type=_FOLDER, help="Where to write a preset's files, by the path that the agent sees.")
@click.option("--handover", type=_FILE, help="What the run before has left for this one, which leaves its own there.")
@click.option("--ca-bundle", type=_FILE, help="Certificate authorities to trust beside the public ones.")
@click.option("--proxy", "proxy_socket", callback=listen_on, help="HOST:PORT or fd:N for a fenced agent's requests.")
@click.option("--fence-bundle", type=_FILE, help="Where to write the authorities that a fenced agent is to trust.")
@click.option(
    "--relay", nargs=2, metavar="URL URL", help="In a fenced pod: the relay, and its port that must not answer."
)
@click.option("--termination-log", type=_FILE, help="Where to leave the final report.")
@click.option("--ledger-copy", type=int, metavar="FD", help="A descriptor that gets the ledger too.")
@click.option("--local", "is_local", is_flag=True, help="Standard input brings the Secrets, and its end ends the run.")
def command(**options: Any) -> None:
    """Run a run's sidecar. The operator and `curfew run` start it, with its plan in $CURFEW_PLAN."""
    import_quickly("curfew.gateway.app")
    import uvloop
    from yarl import URL

    from curfew.gateway.app import Setup, serve
    from curfew.gateway.relay_link import RelayLink

    try:
        plan = msgspec.json.decode(os.environ[PLAN_VARIABLE], type=Plan)
    except (KeyError, msgspec.DecodeError) as error:
        raise click.ClickException(f"${PLAN_VARIABLE} must hold the run's plan: {error}") from error
    if options["is_local"]:
        from curfew.local import linux

        linux.keep_memory_private()
        options["secrets"] = msgspec.json.decode(sys.stdin.buffer.readline() or b"{}", type=dict[str, bytes])
    if options["relay"]:
        url, probe = map(URL, options["relay"])
        options["relay"] = RelayLink(url, probe, os.environ.pop(TICKET_VARIABLE))
    options["home"].mkdir(parents=True, exist_ok=True)
    try:
        sys.exit(uvloop.run(serve(plan, Setup(**options))))
    except ssl.SSLError as error:
        raise click.ClickException(f"gateway.caBundle holds no PEM certificates: {error.reason}") from error
