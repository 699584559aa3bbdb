"""Keeps a cluster up, with Curfew installed, until Ctrl-C."""

import argparse
import signal
from contextlib import suppress

from e2e import clusters
from tests.support import programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster", help="local, vm, kind, or the path of a kubeconfig")
    parser.add_argument("--bare", action="store_true", help="do not install the chart")
    args = parser.parse_args()
    with suppress(KeyboardInterrupt), clusters.up(args.cluster, install=not args.bare) as cluster:
        print(
            "The cluster is up until you press Ctrl-C. In another terminal:\n\n"
            f"  export KUBECONFIG={cluster.kubeconfig} PATH={programs.kubernetes()}:$PATH\n"
            "  kubectl get agentruns\n\n"
            f"Agents can use the image {cluster.agent_image}, which has Python and the MCP SDK.\n"
            f"To run the suite here: python -m e2e.run {cluster.home}",
            flush=True,
        )
        signal.pause()


if __name__ == "__main__":
    main()
