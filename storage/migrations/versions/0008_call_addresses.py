"""Add where a worker takes robots' calls."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("heartbeats", sa.Column("call_address", sa.String))
