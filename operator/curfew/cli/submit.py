import asyncio
import sys
from typing import Any, BinaryIO

import click

from curfew.api.resources.budget import Budget
from curfew.api.text import literal
from curfew.cli.common.dashes import CommandAfterDashes
from curfew.cli.common.limit_options import limit_options


class _Submit(CommandAfterDashes):
    example = "curfew submit --template standard --image IMAGE -- bot --fast"

    def check(self, ctx: click.Context) -> None:
        if bool(ctx.params["file"]) == bool(ctx.params["template"]):
            raise click.UsageError("Give either a FILE or --template NAME.", ctx)


@click.command("submit", cls=_Submit)
@click.argument("file", metavar="[FILE] [-- COMMAND...]", type=click.File("rb"), required=False)
@click.option("--template", metavar="NAME", help="Start this template, of the namespace or else of the cluster.")
@click.option("--image", metavar="IMAGE", help="The agent's image, for a template that is open.")
@click.option("--input", "task", metavar="TEXT", help="The agent's task, which it gets as CURFEW_INPUT.")
@limit_options("The run's {}.")
@click.option("--wait", is_flag=True, help="Follow the run to its end, and stop it on Ctrl-C or SIGTERM.")
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the manifest's, else the kubeconfig's.")
@click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
def command(
    file: BinaryIO | None,
    template: str | None,
    image: str | None,
    agent_command: list[str],
    task: str | None,
    limits: Budget,
    wait: bool,
    namespace: str | None,
    context: str | None,
) -> None:
    """Create the AgentRun in FILE, or one from a template, and print its name.

    IMAGE and COMMAND are the run's own agent, in a template that is open. With --wait, then prints the agent's
    answer, or else what COMMAND printed; with --template and --wait, only that. Exits with the agent's code; 124 when
    a budget ends the run; 125 on a bad manifest or a failure that is not the agent's; 130 on Ctrl-C; 143 on SIGTERM
    or a stop from elsewhere.
    """
    from curfew.submit import submit

    own = {"image": image, "command": [literal(word) for word in agent_command] or None}
    changes = _given({"container": _given(own) or None, "budget": limits.as_json() or None, "input": task})
    source = file or str(template)
    sys.exit(asyncio.run(submit(source, changes, namespace=namespace, context=context, wait=wait)))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
