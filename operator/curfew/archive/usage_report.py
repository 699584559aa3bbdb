"""Usage as a table, CSV, JSON or FOCUS."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

from rich.table import Column, Table
from rich.text import Text

from curfew.api.text import dollar_text
from curfew.api.wire.amounts import Amount
from curfew.archive.dates import around, period_text
from curfew.archive.questions import (
    LABEL_PREFIX,
    NOT_ITEMISED,
    QuotaDifference,
    UsageQuestion,
    UsageRow,
    UsageTable,
    time_zone,
)
from curfew.reports.document import json_text
from curfew.reports.wording import cents_text, count_text, shown

FOCUS_DIMENSIONS = ["day", "namespace", "server", "model", "tool"]

_DIFFERENCES_NAMED = 5
# Where a spreadsheet would start a formula: also after a semicolon, at which some of them split a line.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")
# FOCUS wants names as they are. One such as `@agent/Bash` or `@cf/meta/llama-3` can call nothing.
_HARMLESS_NAME = re.compile(r"@[\w./-]+", re.ASCII)


def warnings(usage: UsageTable, zone: tzinfo) -> list[str]:
    said = []
    if usage.narrowed_to:
        said.append(f"this is only namespace {shown(usage.narrowed_to)}, since you may not read all; choose with -n")
    if usage.runs_lacking_lines:
        said.append(
            f"ledger lines are missing from {count_text(usage.runs_lacking_lines, 'run')}. What a status or a last "
            f"line says they spent is counted, and by model or tool it is {NOT_ITEMISED}"
        )
    if usage.runs_lacking_children:
        said.append(
            f"{count_text(usage.runs_lacking_children, 'run')} started sub-agents whose ledgers are missing, so the "
            "total may be too low. Import their pods' logs too"
        )
    said += (_difference_text(one, zone) for one in usage.differences[:_DIFFERENCES_NAMED])
    if rest := usage.differences[_DIFFERENCES_NAMED:]:
        said.append(f"`curfew usage -o json` lists {count_text(len(rest), 'smaller difference')} from quotas")
    return said


def _difference_text(one: QuotaDifference, zone: tzinfo) -> str:
    causes = (
        (one.assumed_usd, "it assumed {} for runs that left no final count"),
        (
            one.unexplained_usd,
            "it has {} that the archive never saw, as when runs are deleted while that is down",
        ),
        (one.unfinished_usd, "it lacks {} of runs that had not ended"),
        (one.earlier_usd, "it counts {} in the earlier period that admitted the runs"),
        (-one.unexplained_usd, "it lacks {} for no known cause, as when a quota is replaced or corrected"),
    )
    since, until = (f"{time.astimezone(zone):%Y-%m-%d %H:%M}" for time in (one.since, one.until))
    named = "; ".join(text.format(dollar_text(size)) for size, text in causes if size > 0)
    return (
        f"{shown(one.quota)} counts {dollar_text(one.counted_usd)} from {since} to {until}, and its runs' calls cost "
        f"{dollar_text(one.billed_usd)}: {named}"
    )


def usage_table(question: UsageQuestion, usage: UsageTable) -> Table:
    def figures(spent: Amount) -> list[str]:
        doubts = [cents_text(spent.estimated_cost_usd), f"{spent.unpriced_calls:,}"]
        return [f"{spent.tool_calls:,}", f"{spent.tokens:,}", cents_text(spent.cost_usd), *doubts][: len(titles)]

    total = usage.total
    titles = ["TOOL CALLS", "TOKENS", "COST", "OF IT ESTIMATED", *(["UNPRICED CALLS"] if total.unpriced_calls else [])]
    table = Table(
        *(Column(name.removeprefix(LABEL_PREFIX).upper(), overflow="fold") for name in question.by),
        *(Column(title, justify="right", no_wrap=True) for title in titles),
        title=Text(period_text(question.scope.since, question.scope.until, time_zone(question.time_zone))),
        title_justify="left",
        title_style="dim",
        box=None,
        pad_edge=False,
    )
    for row in usage.rows if question.by else ():
        table.add_row(*(Text(shown(key) or "-") for key in row.keys), *figures(row.spent))
    table.add_row(*("" if number else "Total" for number in range(len(question.by))), *figures(total), style="bold")
    return table


def usage_json(question: UsageQuestion, usage: UsageTable) -> str:
    rows = [dict(zip(question.by, row.keys, strict=True)) | row.spent.in_full() for row in usage.rows]
    period = {"since": question.scope.since, "until": question.scope.until, "timeZone": question.time_zone}
    doubts = {"quotaDifferences": usage.differences, "warnings": warnings(usage, time_zone(question.time_zone))}
    return json_text(period | {"rows": rows, "total": usage.total} | doubts)


def usage_csv(question: UsageQuestion, usage: UsageTable) -> str:
    rows = ([*row.keys, *row.spent.in_full().values()] for row in usage.rows)
    return _csv([*question.by, *Amount().in_full()], (map(_cell, row) for row in rows))


def usage_focus(question: UsageQuestion, usage: UsageTable) -> str:
    """FOCUS 1.2. The question is by FOCUS_DIMENSIONS, and then by whatever is to be a tag."""
    example = UsageRow(keys=["2000-01-01", *[""] * (len(question.by) - 1)], spent=Amount())
    rows = (map(_focus_cell, _focus_row(question, row).values()) for row in usage.rows)
    return _csv(list(_focus_row(question, example)), rows)


def _focus_row(question: UsageQuestion, row: UsageRow) -> dict[str, object]:
    keys, spent = dict(zip(question.by, row.keys, strict=True)), row.spent
    day = datetime.fromisoformat(keys["day"]).replace(tzinfo=time_zone(question.time_zone))
    month_start, month_end = around(day, "month")
    # FOCUS allows neither a null nor a placeholder for these, so what is not itemised goes by what is known of it.
    is_itemised = keys["server"] != NOT_ITEMISED
    provider, service = (keys["server"], keys["tool"] or keys["model"]) if is_itemised else ("Curfew", "Agent runs")
    is_tool = bool(keys["tool"]) if is_itemised else not spent.tokens
    quantity, unit = (spent.tool_calls, "Requests") if is_tool else (spent.tokens, "Tokens")
    tags = {name.removeprefix(LABEL_PREFIX): key for name, key in keys.items() if key and name not in FOCUS_DIMENSIONS}
    return {
        # Curfew knows one price for a call, and nothing of discounts.
        **dict.fromkeys(("BilledCost", "ContractedCost", "EffectiveCost", "ListCost"), spent.cost_usd),
        **dict.fromkeys(("BillingAccountId", "BillingAccountName"), keys["namespace"]),
        "BillingCurrency": "USD",
        "BillingPeriodStart": _utc(month_start),
        "BillingPeriodEnd": _utc(month_end),
        "ChargeCategory": "Usage",
        "ChargeClass": "",
        "ChargeDescription": f"Agent runs' use of {service}" if is_itemised else "Calls whose ledger lines are missing",
        "ChargePeriodStart": _utc(day),
        "ChargePeriodEnd": _utc(day + timedelta(days=1)),
        **dict.fromkeys(("InvoiceIssuerName", "ProviderName", "PublisherName"), provider),
        "PricingQuantity": quantity,
        "PricingUnit": unit,
        "ServiceCategory": "AI and Machine Learning",
        "ServiceName": service,
        "Tags": json.dumps(tags) if tags else "",
        "x_EstimatedCost": spent.estimated_cost_usd,
        "x_UnpricedCalls": spent.unpriced_calls,
        "ChargeFrequency": "Usage-Based",
        "ConsumedQuantity": quantity,
        "ConsumedUnit": unit,
        "ServiceSubcategory": "Generative AI",
    }


def _utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _csv(head: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([head, *rows])
    return text.getvalue()


def _focus_cell(value: object) -> object:
    return value if isinstance(value, str) and _HARMLESS_NAME.fullmatch(value) else _cell(value)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", shown(value, 4096))
    return f"{value:f}" if isinstance(value, Decimal) else value
