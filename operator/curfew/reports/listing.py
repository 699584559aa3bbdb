"""The table of `curfew list`. It reads runs as plain JSON, since models would take longer to load than it takes."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from curfew.api.codes import Phase
from curfew.reports.wording import cents_text, shown

NEWEST = 20

_Json = dict[str, Any]
_TITLES = "NAMESPACE", "NAME", "UID", "PHASE", "REASON", "COST", "TOKENS", "TOOL CALLS", "AGE"
_AGE_UNITS = (86400, "d"), (3600, "h"), (60, "m")


def is_live(run: _Json) -> bool:
    return not Phase(run.get("status", {}).get("phase", Phase.PENDING)).is_final


def run_table(runs: list[_Json], now: datetime, *, with_namespaces: bool, with_uids: bool) -> str:
    """Local runs need their UIDs, since a manifest that is run again has the same name."""
    is_shown = {"NAMESPACE": with_namespaces, "UID": with_uids}
    columns = zip(_TITLES, *(_row(run, now) for run in runs), strict=True)
    kept = [column for column in columns if is_shown.get(column[0], True)]
    line = "  ".join(f"{{:{max(map(len, column))}}}" for column in kept)
    return "\n".join(line.format(*row).rstrip() for row in zip(*kept, strict=True))


def _row(run: _Json, now: datetime) -> tuple[str, ...]:
    metadata, status = run["metadata"], run.get("status", {})
    usage, budget = status.get("usage", {}), status.get("budget", {})

    def spent(field: str, text: Any = "{:,}".format) -> str:
        return f"{text(usage.get(field, 0))}/{text(budget[field])}" if field in budget else text(usage.get(field, 0))

    # The bill is larger, by an amount that is not known.
    doubt = ">" if usage.get("unpricedCalls") or usage.get("incomplete") else ""
    age = max(0, int((now - datetime.fromisoformat(metadata["creationTimestamp"])).total_seconds()))
    return (
        metadata["namespace"],
        metadata["name"],
        metadata["uid"].partition("-")[0],
        status.get("phase", Phase.PENDING),
        shown(status.get("reason") or ("NeedsApproval" if status.get("pendingApprovals") else "-")),
        doubt + spent("costUSD", lambda dollars: cents_text(Decimal(str(dollars)))),
        spent("tokens"),
        spent("toolCalls"),
        next((f"{age // seconds}{unit}" for seconds, unit in _AGE_UNITS if age >= 2 * seconds), f"{age}s"),
    )
