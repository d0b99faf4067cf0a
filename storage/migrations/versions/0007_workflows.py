"""Hand refinements, webhooks and encoding to workflows, and drop the leases and counters that tracked them."""

import sqlalchemy as sa
from alembic import op

from storage.queue import GATEWAY_QUEUE, REFINE_QUEUE, RENDER_QUEUE, Queues

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _enqueue_unfinished_work(op.get_bind())
    for index in ("jobs_by_wakes", "jobs_by_callback"):
        op.drop_index(index, "jobs")
    for column in ("callback_due_at", "starts", "worker", "wakes", "leased_until", "reasoner"):
        op.drop_column("jobs", column)
    op.alter_column("jobs", "loop", new_column_name="refinement")
    op.drop_table("workers")
    op.create_table(
        "heartbeats",
        sa.Column("executor", sa.String, primary_key=True),
        sa.Column("queue", sa.String, primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("has_left", sa.Boolean, nullable=False),
    )


def _enqueue_unfinished_work(connection: sa.Connection) -> None:
    queues = Queues(connection.engine)
    workflows = queues.workflows
    unfinished = "status = 'in_progress' OR status = 'queued' AND loop IS NOT NULL"
    for job_id, model, reasoner in connection.exec_driver_sql(
        f"SELECT id, model, reasoner FROM jobs WHERE {unfinished}"
    ).all():
        if reasoner is not None:
            queues.enqueue(connection, "refine", job_id, REFINE_QUEUE + reasoner)
            continue
        # Until now a workflow ended with its render, so that of a job that was being encoded is done, or forgotten.
        connection.execute(
            workflows.update().filter_by(workflow_uuid=job_id, status="SUCCESS").values(status="ENQUEUED")
        )
        queues.enqueue(connection, "render", job_id, RENDER_QUEUE + model)
    for (job_id,) in connection.exec_driver_sql("SELECT id FROM jobs WHERE callback_due_at IS NOT NULL").all():
        queues.enqueue(connection, "webhook", job_id, GATEWAY_QUEUE)
