"""Brings a cluster up, runs e2e/suite on it, and removes it."""

import argparse
import os
import subprocess
import sys

from pytest import ExitCode

from e2e import clusters
from e2e.clusters.cluster import HOME_VARIABLE, Cluster
from tests.support.programs import REPO

# Which tests a lane takes, and how many at a time.
LANES = {"local": ("not containers", 5), "vm": ("kubelet and not local", 2)}
OTHER_LANES = "not local", 4


def run_suite(cluster: Cluster, arguments: list[str], only: str | None = None) -> int:
    chosen, workers = LANES.get(cluster.lane, OTHER_LANES)
    command = [sys.executable, "-m", "pytest", "-o", "testpaths=e2e/suite", "--timeout=900"]
    codes = set()
    parts = {
        "gentle": ("not disruptive", [f"--numprocesses={workers}", "--dist=worksteal"]),
        "disruptive": ("disruptive", []),
    }
    for marks, options in [parts[only]] if only else parts.values():
        codes.add(
            subprocess.call(
                [*command, "-m", f"({chosen}) and {marks}", *options, *arguments],
                cwd=REPO,
                env=os.environ | {HOME_VARIABLE: str(cluster.home)},
            )
        )
    return max(codes - {ExitCode.NO_TESTS_COLLECTED}, default=ExitCode.NO_TESTS_COLLECTED)


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs e2e/suite on a cluster. Other arguments go to pytest.")
    parser.add_argument(
        "--only", choices=("gentle", "disruptive"), help="by whether they kill or reinstall the operator"
    )
    parser.add_argument("cluster", help="local, vm, kind, a kubeconfig, or the folder that `make cluster` printed")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    try:
        with clusters.up(args.cluster) as cluster:
            return run_suite(cluster, args.arguments, args.only)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
