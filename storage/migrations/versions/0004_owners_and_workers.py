"""Add owners, retention, the fence against late workers, heartbeats, shared facts and tallies."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("jobs", "files"):
        op.add_column(table, sa.Column("owner", sa.String, nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("starts", sa.Integer, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("worker", sa.String))
    op.add_column("jobs", sa.Column("keep_seconds", sa.Double))
    op.create_index("jobs_by_owner", "jobs", ["owner", "kind", "id"])
    op.create_table(
        "workers",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table(
        "facts", sa.Column("name", sa.String, primary_key=True), sa.Column("value", sa.String, nullable=False)
    )
    op.create_table(
        "tallies",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
    )
