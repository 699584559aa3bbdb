"""Charges have a time, runs have a creator and may wait for approval, and quotas' counts are kept.

What was stored before stays on the day when its tree started.
"""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text, false

revision = "0003"
down_revision = "0002"

_AMOUNTS = "tool_calls", "tokens", "cost_usd", "estimated_cost_usd", "unpriced_calls"


def upgrade() -> None:
    op.create_table(
        "timed_charges",
        Column("quarter", BigInteger, primary_key=True),
        Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("server", "model", "tool")),
        *(Column(name, Double, nullable=False) for name in _AMOUNTS),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO timed_charges SELECT booked / 900 * 900, run_id, server, model, tool, "
        f"{', '.join(f'charges.{name}' for name in _AMOUNTS)} FROM charges JOIN runs ON runs.id = run_id"
    )
    op.drop_table("charges")
    op.rename_table("timed_charges", "charges")
    op.add_column("runs", Column("lacks_children", Boolean, nullable=False, server_default=false()))
    op.add_column("runs", Column("waiting_calls", Integer, nullable=False, server_default="0"))
    op.add_column("runs", Column("creator", Text, nullable=False, server_default=""))
    op.add_column("runs", Column("disrupted_uid", Text))
    op.create_index("ix_runs_disrupted_uid", "runs", ["disrupted_uid"])
    op.create_table(
        "run_quotas",
        Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("namespace", "name")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "quota_counts",
        Column("since", BigInteger, primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("namespace", "name", "period")),
        Column("until", BigInteger, nullable=False),
        *(Column(name, Double, nullable=False) for name in ("cost_usd", "assumed_cost_usd")),
        sqlite_with_rowid=False,
    )
