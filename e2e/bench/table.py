"""How results are printed: as the Markdown that docs/performance.md holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    target: str = ""
    # None where there is no target.
    met: bool | None = None


def markdown(rows: list[Row]) -> str:
    verdicts = {True: "met", False: "**missed**", None: ""}
    lines = [f"| {row.what} | {row.measured} | {row.target} | {verdicts[row.met]} |" for row in rows]
    return "\n".join(["| | Measured | Target | |", "|---|---|---|---|", *lines])


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(share * len(samples)))]
