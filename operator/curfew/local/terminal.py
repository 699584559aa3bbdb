"""What `curfew run` itself says. Standard output is the agent's."""

import click

from curfew.api.text import printable


def tell(text: str, end: str = "\n") -> None:
    click.echo(f"curfew: {printable(text)}{end}", err=True, nl=False)
