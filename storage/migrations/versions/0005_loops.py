"""Add loops: jobs that a gateway works on, and whose renders are jobs of their own. Index lists by status."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("loop", sa.JSON))
    op.add_column("jobs", sa.Column("reasoner", sa.String))
    op.add_column("jobs", sa.Column("parent_id", sa.String))
    op.add_column("jobs", sa.Column("verdict", sa.JSON))
    op.add_column("jobs", sa.Column("wakes", sa.Integer, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("leased_until", sa.Double, nullable=False, server_default="0"))
    is_take = sa.text("parent_id IS NOT NULL")
    op.create_index("jobs_by_parent", "jobs", ["parent_id"], sqlite_where=is_take, postgresql_where=is_take)
    op.drop_index("jobs_by_status", "jobs")
    op.create_index("jobs_by_status", "jobs", ["status", "kind", "id"])
    op.create_index("jobs_by_owner_and_status", "jobs", ["owner", "status", "kind", "id"])
    op.create_index("jobs_by_wakes", "jobs", ["wakes"])
