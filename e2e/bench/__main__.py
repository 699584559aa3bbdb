"""Measures Curfew beside its peers, on loopback. Run it on a quiet machine."""

import argparse
import os
import platform
from importlib import import_module

from e2e.bench.table import markdown

PARTS = {
    "proxies": "Beside other proxies",
    "release": "Beside the last release",
    "pressure": "The gateway under pressure",
    "models": "Model calls beside other proxies",
    "conversations": "Long conversations",
    "hooks": "An agent's own tools",
    "fence": "The fence",
    "laptop": "On a laptop",
    "cluster": "The operator",
    "archive": "The archive",
    "quotas": "The operator under quotas",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
parts = parser.parse_args().parts or list(PARTS)
if unknown := set(parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for part in parts:
    print(f"\n## {PARTS[part]}\n\n{markdown(import_module(f'e2e.bench.{part}').measure())}", flush=True)
