import logging
import socket
from pathlib import Path

import click

from curfew.cli.gateway import listen_on


@click.command("relay")
@click.option("--listen", "listener", required=True, callback=listen_on, help="HOST:PORT for the gateways.")
@click.option("--probe", required=True, callback=listen_on, help="HOST:PORT that a fenced pod must not reach.")
@click.option(
    "--key", required=True, type=click.Path(exists=True, path_type=Path), help="The file that signs the tickets."
)
def command(listener: socket.socket, probe: socket.socket, key: Path) -> None:
    """Run the relay, through which fenced pods reach their destinations. The chart starts it."""
    import uvloop

    from curfew.relay import relay

    logging.basicConfig(format="%(message)s")
    uvloop.run(relay(listener, probe, key))
