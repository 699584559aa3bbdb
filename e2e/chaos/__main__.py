"""Break things at random on the local cluster, and check Curfew's promises."""

import argparse
import subprocess
import sys
from pathlib import Path

import msgspec

from e2e.chaos import approvals, chains, fence, quotas
from e2e.chaos.breaks import BREAKS
from e2e.chaos.campaign import SABOTAGE, campaign, sabotaged_campaign
from e2e.chaos.evidence import FAULTS, Evidence, fired, unfired
from e2e.chaos.promises import CLAUSES, PROMISES, promise_of
from e2e.chaos.promises.terms import Clause
from tests.support.programs import REPO

KEPT = REPO / ".cache" / "chaos"
_CULPRITS_SHOWN = 8


def judge(evidence: Evidence) -> list[str]:
    """Prints the verdicts, and returns what is wrong."""
    failures = []
    for number, promise in enumerate(PROMISES, 1):
        print(f"\n{number}. {promise.__doc__}")
        for clause in promise.CLAUSES:
            verdicts = list(clause(evidence))
            print(f"{len(verdicts):8}  {_title(clause)}")
            if culprits := [name for name, kept in verdicts if not kept]:
                failures.append(f"Promise {number} was broken: {_title(clause)}.")
                print(f"{'':8}  BROKEN by {len(culprits)}: {', '.join(culprits[:_CULPRITS_SHOWN])}")
            if not verdicts:
                failures.append(f"There was nothing to check for: {_title(clause)}.")
    return failures


def _title(clause: Clause) -> str:
    return clause.__name__.replace("_", " ")


def keep(evidence: Evidence, folder: Path) -> None:
    (folder / "evidence.json").write_bytes(msgspec.json.encode(evidence))
    calls = sum(len(run.calls) for run in evidence.runs.values())
    print(f"\n{len(evidence.runs)} runs and {calls} calls. Their records are in {folder.relative_to(REPO)}.")


def check_campaign(seed: int, runs: int, at_once: int) -> list[str]:
    folder = KEPT / f"seed-{seed}"
    evidence = campaign(seed, runs, at_once, folder)
    keep(evidence, folder)
    counts = fired(evidence)
    print("\nFaults", *(f"{counts[fault]:8}  {fault}" for fault in FAULTS), sep="\n")
    return judge(evidence) + [f"This fault never fired: {fault}." for fault in sorted(unfired(evidence))]


def check_campaign_and_quotas(seed: int, runs: int, at_once: int, crowd: int) -> list[str]:
    """Side by side, since both mostly wait."""
    command = [sys.executable, "-m", quotas.__name__, str(seed), str(crowd)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as beside:
        try:
            failures = check_campaign(seed, runs, at_once)
            report, complaints = beside.communicate()
        finally:
            beside.terminate()
    print(report, end="")
    return [*failures, f"Quotas:\n{complaints}"] if beside.returncode else failures


def check_broken_quotas() -> list[str]:
    found = quotas.check_quotas(1, 30, PYTHONPATH=str(SABOTAGE), CHAOS_BREAK_QUOTAS="1")
    return _uncaught(found, quotas.OVERSPENT, quotas.OVERCROWDED, quotas.MISCOUNTED, quotas.OUT_OF_ORDER)


def check_broken_chains() -> list[str]:
    found = chains.check_chains(1, 3, spare_dollars=100, PYTHONPATH=str(SABOTAGE), CHAOS_BREAK_CHAINS="1")
    return _uncaught(found, chains.SHARED, chains.FORKED, chains.OVERSPENT)


def check_broken_approvals() -> list[str]:
    found = approvals.check_approvals(1, 1, PYTHONPATH=str(SABOTAGE), CHAOS_BREAK_APPROVALS="1")
    return _uncaught(found, approvals.UNAPPROVED)


def check_broken_fence() -> list[str]:
    found = fence.check_fence(1, 1, PYTHONPATH=str(SABOTAGE), CHAOS_BREAK_FENCE="1")
    return _uncaught(found, fence.LEAKED, fence.REPEATED, fence.UNTRUE)


# What is played on a cluster of its own.
_APART = {
    "quotas": check_broken_quotas,
    "chains": check_broken_chains,
    "approvals": check_broken_approvals,
    "fence": check_broken_fence,
}


def _uncaught(found: list[str], *expected: str) -> list[str]:
    print(*found, sep="\n")
    return [f"This was not caught: {one}." for one in expected if not any(line.startswith(one) for line in found)]


def check_breaks(which: str, at_once: int) -> list[str]:
    """Each must be caught by the check that it aims at, and by none of a promise that it keeps."""
    chosen = [one for one in BREAKS if which in ("all", one.name, str(promise_of(one.clause)))]
    folder, failures = KEPT / f"break-{which}", []
    evidence = sabotaged_campaign([one.story for one in chosen], at_once, folder)
    keep(evidence, folder)
    for one in chosen:
        own = Evidence({name: run for name, run in evidence.runs.items() if name.startswith(one.name)}, [])
        broken = [clause for clause in CLAUSES if not all(kept for _, kept in clause(own))]
        print(f"\n{one.name}", *(f"{promise_of(clause):8}. {_title(clause)}" for clause in broken), sep="\n")
        if one.clause not in broken:
            failures.append(f"{one.name} was not caught by: {_title(one.clause)}.")
        if others := sorted({promise_of(clause) for clause in broken} - {promise_of(one.clause), *one.also}):
            failures.append(f"{one.name} was also reported under the promises {others}.")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m e2e.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the runs, their calls and the faults")
    parser.add_argument("--runs", type=int, default=24, help="at least so many; never fewer than one for each fault")
    parser.add_argument("--at-once", type=int, default=12, help="how many runs or trees are live together")
    parser.add_argument("--crowd", type=int, default=40, help="how many runs arrive at once under quotas; 0 skips them")
    parser.add_argument("--chains", type=int, default=4, help="how many runs are resumed again and again; 0 skips them")
    parser.add_argument("--asking", type=int, default=2, help="how many runs wait for approvals; 0 skips them")
    parser.add_argument(
        "--fenced", type=int, default=2, help="how many runs send requests through a fence; 0 skips them"
    )
    parser.add_argument(
        "--break",
        dest="which",
        metavar="WHICH",
        choices=["all", *_APART, *map(str, range(1, len(PROMISES) + 1)), *(one.name for one in BREAKS)],
        help="break the product, and pass only if the checker says so: %(choices)s",
    )
    args = parser.parse_args()
    if args.which:
        failures = check_breaks(args.which, args.at_once) if args.which not in _APART else []
        failures += (failure for name, check in _APART.items() if args.which in ("all", name) for failure in check())
    elif args.crowd:
        failures = check_campaign_and_quotas(args.seed, args.runs, args.at_once, args.crowd)
    else:
        failures = check_campaign(args.seed, args.runs, args.at_once)
    if args.chains and not args.which:
        failures += chains.check_chains(args.seed, args.chains)
    if args.asking and not args.which:
        failures += approvals.check_approvals(args.seed, args.asking)
    if args.fenced and not args.which:
        failures += fence.check_fence(args.seed, args.fenced)
    if failures:
        sys.exit("\n".join(["", *failures]))
    print("\nThe checker caught each break." if args.which else "\nEvery promise held.")


if __name__ == "__main__":
    main()
