"""Add which gateway holds the connection that waits for an image."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("awaited_by", sa.String))
    where = sa.text("awaited_by IS NOT NULL AND finished_at IS NULL")
    op.create_index("jobs_awaited", "jobs", ["awaited_by"], sqlite_where=where, postgresql_where=where)
