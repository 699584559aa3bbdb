"""Fuzzes the parsers with atheris, under a memory cap. What fails is saved in e2e/fuzz/findings/ as a test."""

import argparse
import subprocess
import sys

import atheris

from tests.support.programs import CACHE, REPO

with atheris.instrument_imports(include=["curfew"]):
    from e2e.fuzz.targets import SEEDS

TARGETS = {target.__name__: target for target in SEEDS}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("target", nargs="?", choices=TARGETS, help="default: each in turn")
parser.add_argument("--seconds", type=int, default=60, help="for each target")
args = parser.parse_args()

if not args.target:
    # libFuzzer ends the process when it is done.
    commands = ([sys.executable, "-m", "e2e.fuzz", name, f"--seconds={args.seconds}"] for name in TARGETS)
    sys.exit(any([subprocess.run(command).returncode for command in commands]))  # noqa: C419

corpus = CACHE / "fuzz" / args.target
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(SEEDS[TARGETS[args.target]]):
    (corpus / f"seed-{number}").write_bytes(seed)
findings = REPO / "e2e/fuzz/findings"
findings.mkdir(exist_ok=True)
options = [f"-max_total_time={args.seconds}", "-rss_limit_mb=512", "-timeout=10", "-max_len=8192"]
atheris.Setup([sys.argv[0], str(corpus), *options, f"-artifact_prefix={findings}/{args.target}-"], TARGETS[args.target])
atheris.Fuzz()
