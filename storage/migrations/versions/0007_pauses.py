"""Add priorities, saved states, previews and the progress of decoding. Give each priority its own range of places."""

import sqlalchemy as sa
from alembic import op

from storage.queue import Queues

revision = "0007"
down_revision = "0006"

RANGE = 2**29
OVERTAKES = 8


def upgrade() -> None:
    for name, default in (("urgency", "1"), ("saved_steps", "0"), ("previews_asked", "0")):
        op.add_column("jobs", sa.Column(name, sa.Integer, nullable=False, server_default=default))
    op.add_column("jobs", sa.Column("rest_done", sa.Double, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("can_pause", sa.Boolean, nullable=False, server_default=sa.false()))
    op.drop_index("jobs_to_overtake", "jobs")
    has_files = sa.text("saved_steps + previews_asked > 0")
    op.create_index(
        "jobs_with_working_files", "jobs", ["finished_at"], sqlite_where=has_files, postgresql_where=has_files
    )

    connection = op.get_bind()
    queues = Queues(connection.engine)
    connection.exec_driver_sql("UPDATE jobs SET urgency = 2 WHERE kind = 'image'")
    places = f"priority = priority + (3 - urgency) * {RANGE}, overtakes_left = {OVERTAKES}"
    sql = f"UPDATE jobs SET {places} WHERE finished_at IS NULL AND refinement IS NULL RETURNING id, priority"
    for job_id, priority in connection.exec_driver_sql(sql).all():
        queues.move(connection, job_id, priority)
