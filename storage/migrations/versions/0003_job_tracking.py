"""Add progress, results, priorities, idempotency keys, callbacks, metadata and measured paces."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, default in (("priority", "0"), ("overtakes_left", "0"), ("steps", "0"), ("steps_done", "0")):
        op.add_column("jobs", sa.Column(name, sa.Integer, nullable=False, server_default=default))
    op.add_column("jobs", sa.Column("step_work", sa.BigInteger, nullable=False, server_default="0"))
    for name in ("timings", "result", "metadata", "callback"):
        op.add_column("jobs", sa.Column(name, sa.JSON, nullable=False, server_default="{}"))
    for name in ("stage", "source_id", "idempotency_key", "fingerprint", "callback_url"):
        op.add_column("jobs", sa.Column(name, sa.String))
    for name in ("callback_due_at", "expires_at"):
        op.add_column("jobs", sa.Column(name, sa.Double))
    op.create_index("jobs_by_key", "jobs", ["idempotency_key"], unique=True)
    op.create_index("jobs_by_callback", "jobs", ["callback_due_at"])
    op.create_index("jobs_by_expiry", "jobs", ["expires_at"])
    op.create_table(
        "job_labels",
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("value", sa.String, nullable=False),
    )
    op.create_index("job_labels_by_value", "job_labels", ["name", "value", "job_id"])
    op.create_table(
        "paces",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("work_class", sa.Integer, primary_key=True),
        sa.Column("step_rate", sa.Double, nullable=False),
        sa.Column("other_rate", sa.Double),
    )
    _describe_unfinished_jobs()


def _describe_unfinished_jobs() -> None:
    names = ("sequence", "status", "priority", "steps", "step_work")
    jobs = sa.table("jobs", sa.column("request", sa.JSON), *map(sa.column, names))
    connection = op.get_bind()
    unfinished = sa.select(jobs.c.sequence, jobs.c.request).where(jobs.c.status.in_(["queued", "in_progress"]))
    for sequence, request in connection.execute(unfinished).all():
        work = request["width"] * request["height"] * request["num_frames"] * (1 + (request["guidance_scale"] > 1))
        values = {"priority": sequence, "steps": request["num_inference_steps"] * request["n"], "step_work": work}
        connection.execute(jobs.update().where(jobs.c.sequence == sequence).values(values))
