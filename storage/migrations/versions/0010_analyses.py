"""Add the videos, windows and findings of analyses, and keep analyses out of the render queue's indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

IS_RENDER = "refinement IS NULL AND kind != 'analysis'"
INDEXES = {
    "jobs_in_line": (f"status = 'queued' AND {IS_RENDER}", ["model", "priority", "sequence", "step_work", "steps"]),
    "jobs_by_owner_and_place": (f"finished_at IS NULL AND {IS_RENDER}", ["model", "owner", "priority"]),
    "jobs_queued_by_owner": (
        f"parent_id IS NULL AND (status = 'queued' OR status = 'in_progress' AND NOT ({IS_RENDER}))",
        ["owner"],
    ),
}


def upgrade() -> None:
    for name, (condition, columns) in INDEXES.items():
        op.drop_index(name, "jobs")
        op.create_index(name, "jobs", columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))
    _create("analysis_videos", sa.Column("name", sa.Text, nullable=False), sa.Column("source", sa.JSON, nullable=False))
    _create(
        "windows",
        sa.Column("video", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("start", "end")),
        sa.Column("outcome", sa.JSON),
    )
    _create(
        "findings",
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("video", "event")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("start", "end", "found_at")),
        sa.Column("clock", sa.Double),
        sa.Column("thumbnail", sa.String, nullable=False),
        sa.Column("callback", sa.JSON, nullable=False),
    )
    op.create_index("findings_by_end", "findings", ["job_id", "video", "event", "end"])


def _create(name: str, *columns: sa.schema.SchemaItem) -> None:
    job_id = sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    op.create_table(name, job_id, sa.Column("number", sa.Integer, primary_key=True), *columns)
