import argparse
import asyncio
import os
import resource
import signal
import traceback
from pathlib import Path

from e2e.clusters.standin import processes
from e2e.clusters.standin.node import Kubelet


def power_off() -> None:
    """Exits without unwinding, so that no task tells the API server what became of its pod."""
    processes.kill_everything()
    os._exit(0)


async def main() -> None:
    parser = argparse.ArgumentParser(description="A stand-in for the kubelet")
    parser.add_argument("home", type=Path, help="the control plane's folder")
    parser.add_argument("name", help="the node's name")
    parser.add_argument("--reserved", action="store_true", help="taint the node")
    args = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    processes.adopt_orphans()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, power_off)
    try:
        await Kubelet(args.home, args.name).serve(args.reserved)
    except Exception:
        traceback.print_exc()
    power_off()


asyncio.run(main())
