import click

from curfew.cli.operator import address


@click.command("door")
@click.option("--archive-namespace", required=True, metavar="NS", help="Where the archive runs.")
@click.option("--listen", callback=address, default="127.0.0.1:8080", show_default=True, metavar="HOST:PORT")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(archive_namespace: str, listen: tuple[str, int], log_format: str) -> None:
    """Let teams read their own namespaces of the archive. The chart starts it."""
    import uvloop

    from curfew.archive.door import keep_door
    from curfew.controller.logs import start_logging
    from curfew.kube import KubeError

    start_logging(as_json=log_format == "json")
    try:
        uvloop.run(keep_door(archive_namespace, listen))
    except (KubeError, OSError) as error:
        raise click.ClickException(str(error)) from error
