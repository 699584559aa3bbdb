import sys
from typing import BinaryIO

import click


@click.command("submit")
@click.argument("file", type=click.File("rb"))
@click.option("--wait", is_flag=True, help="Follow the run to its end, and stop it on Ctrl-C or SIGTERM.")
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the manifest's, else the kubeconfig's.")
@click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
def command(file: BinaryIO, wait: bool, namespace: str | None, context: str | None) -> None:
    """Create the AgentRun in FILE in the cluster, and print its name.

    With --wait, exits with the agent's code; 124 when a budget ends the run; 125 on a bad manifest or a
    failure that is not the agent's; 130 on Ctrl-C; 143 on SIGTERM or a stop from elsewhere.
    """
    import asyncio

    from curfew.submit import submit

    sys.exit(asyncio.run(submit(file, namespace=namespace, context=context, wait=wait)))
