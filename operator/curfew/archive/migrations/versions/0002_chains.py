"""Each run that resumes another names the first run of its chain."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", Column("chain_uid", Text))
    op.create_index("ix_runs_chain_uid", "runs", ["chain_uid"])
