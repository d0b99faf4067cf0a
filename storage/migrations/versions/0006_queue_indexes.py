"""Index the queue, so that neither a submit nor a poll reads its rows."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

INDEXES = {
    "jobs_in_line": ("model priority sequence step_work steps", "status = 'queued' AND loop IS NULL"),
    "jobs_by_owner_and_place": ("model owner priority", "finished_at IS NULL AND loop IS NULL"),
    "jobs_to_overtake": ("model priority sequence", "status = 'queued' AND overtakes_left > 0"),
    "jobs_queued_by_owner": (
        "owner",
        "parent_id IS NULL AND (status = 'queued' OR status = 'in_progress' AND loop IS NOT NULL)",
    ),
}


def upgrade() -> None:
    for name, (columns, condition) in INDEXES.items():
        op.create_index(
            name, "jobs", columns.split(), sqlite_where=sa.text(condition), postgresql_where=sa.text(condition)
        )
