import asyncio
import threading
import webbrowser
from contextlib import AsyncExitStack

import click

from curfew.archive.access import Access
from curfew.cli.common.report_options import archive_source, errors_shown
from curfew.serving import exit_request


@click.command("ui")
@click.option("--port", type=click.IntRange(0, 65535), default=7474, show_default=True, help="On 127.0.0.1; 0 is any.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page, or only print its address.")
@archive_source
def command(port: int, browser: bool, archive: Access) -> None:
    """Open a read-only page of live runs, spend and timelines, from the archive or local runs, until Ctrl-C."""
    with errors_shown():
        asyncio.run(_serve(archive, port, browser))


async def _serve(archive: Access, port: int, browser: bool) -> None:
    async with AsyncExitStack() as stack:
        try:
            if archive.database:
                database = stack.enter_context(archive.opened())
                from curfew.archive.server import serving

                url = await stack.enter_async_context(serving(database, "127.0.0.1", port))
            else:
                from curfew.archive.port import forwarded

                url = await stack.enter_async_context(forwarded(archive.context, archive.namespace, port))
        except OSError as error:
            if error.filename:
                raise
            raise click.ClickException(f"{error.strerror}; give another --port") from error
        ending = exit_request()
        click.echo(f"The page is at {url}/ until you press Ctrl-C.")
        if browser:
            # A browser in the terminal does not return until it is closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        await ending.wait()
