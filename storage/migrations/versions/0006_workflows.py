"""Hand refinements, webhooks and encoding to workflows, drop the leases that tracked them, and index the queue."""

import sqlalchemy as sa
from alembic import op

from storage.queue import GATEWAY_QUEUE, REFINE_QUEUE, RENDER_QUEUE, Queues

revision = "0006"
down_revision = "0005"

INDEXES = {
    "jobs_in_line": ("model priority sequence step_work steps", "status = 'queued' AND refinement IS NULL"),
    "jobs_by_owner_and_place": ("model owner priority", "finished_at IS NULL AND refinement IS NULL"),
    "jobs_to_overtake": ("model priority sequence", "status = 'queued' AND overtakes_left > 0"),
    "jobs_queued_by_owner": (
        "owner",
        "parent_id IS NULL AND (status = 'queued' OR status = 'in_progress' AND refinement IS NOT NULL)",
    ),
}


def upgrade() -> None:
    _enqueue_unfinished_work(op.get_bind())
    for index in ("jobs_by_wakes", "jobs_by_callback"):
        op.drop_index(index, "jobs")
    for column in ("callback_due_at", "starts", "worker", "wakes", "leased_until", "reasoner"):
        op.drop_column("jobs", column)
    op.alter_column("jobs", "loop", new_column_name="refinement")
    for name, (columns, where) in INDEXES.items():
        op.create_index(name, "jobs", columns.split(), sqlite_where=sa.text(where), postgresql_where=sa.text(where))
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
    sql = "SELECT id, model, reasoner FROM jobs WHERE status = 'in_progress' OR status = 'queued' AND loop IS NOT NULL"
    for job_id, model, reasoner in connection.exec_driver_sql(sql).all():
        if reasoner is not None:
            queues.enqueue(connection, "refine", job_id, REFINE_QUEUE + reasoner)
            continue
        # Until now a workflow ended with its render, so that of a job that was being encoded is done, or forgotten.
        done = queues.workflows.update().filter_by(workflow_uuid=job_id, status="SUCCESS")
        connection.execute(done.values(status="ENQUEUED"))
        queues.enqueue(connection, "render", job_id, RENDER_QUEUE + model)
    for (job_id,) in connection.exec_driver_sql("SELECT id FROM jobs WHERE callback_due_at IS NOT NULL").all():
        queues.enqueue(connection, "webhook", job_id, GATEWAY_QUEUE)
