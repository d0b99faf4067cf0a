"""Add stored responses, and an expiry for files."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("files", sa.Column("expires_at", sa.Double))
    op.create_index("files_by_expiry", "files", ["expires_at"])
    op.create_table(
        "responses",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("earlier_ids", "input", "media_sizes", "body")),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_index("responses_by_expiry", "responses", ["expires_at"])
