import os
from pathlib import Path
from typing import BinaryIO

import click


def address(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) <= 65535):
        raise click.BadParameter("must be HOST:PORT, such as 127.0.0.1:8080")
    return host.strip("[]"), int(port)


@click.command("operator")
@click.option("--namespace", "namespaces", multiple=True, metavar="NS", help="May be repeated. Default: all.")
@click.option("--config", "config_file", type=click.File("rb"), help="YAML with `gateway` defaults and a `policy`.")
@click.option("--listen", callback=address, metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics.")
@click.option("--gateway-image", envvar="CURFEW_GATEWAY_IMAGE", show_envvar=True, help="Curfew's image, for gateways.")
@click.option(
    "--relay-key", type=click.Path(exists=True, path_type=Path), help="The file that signs the relay's tickets."
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(
    namespaces: tuple[str, ...],
    config_file: BinaryIO | None,
    listen: tuple[str, int] | None,
    gateway_image: str | None,
    relay_key: Path | None,
    log_format: str,
) -> None:
    """Run the controller, with the usual kubeconfig or in-cluster login."""
    import uvloop

    from curfew.api.notifying import NOTIFY_URL_VARIABLE
    from curfew.api.resources.manifest import ManifestError
    from curfew.controller.config import Config, read_config
    from curfew.controller.logs import start_logging
    from curfew.controller.program import operate
    from curfew.kube import KubeError
    from curfew.notifier import BadReceiver, Receiver

    start_logging(as_json=log_format == "json")
    try:
        config = read_config(config_file) if config_file else Config()
        config.gateway.image = gateway_image or config.gateway.image
        if not config.gateway.image:
            raise click.UsageError("No image for gateways: give --gateway-image, or gateway.image in --config.")
        if config.relay:
            config.relay.key_file = relay_key
            if not relay_key:
                raise click.UsageError("--config has a relay, so give its key with --relay-key.")
        receiver = Receiver(os.environ) if NOTIFY_URL_VARIABLE in os.environ else None
        uvloop.run(operate(config, sorted(set(namespaces)), listen, receiver))
    except (BadReceiver, ManifestError, KubeError, OSError) as error:
        raise click.ClickException(str(error)) from error
