"""The tables as the migrations leave them."""

import sqlalchemy as sa

schema = sa.MetaData()

jobs = sa.Table(
    "jobs",
    schema,
    sa.Column("sequence", sa.Integer, primary_key=True),
    sa.Column("id", sa.String, nullable=False, unique=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("status", sa.String, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("outputs", sa.JSON, nullable=False),
    sa.Column("error_code", sa.String),
    sa.Column("error_message", sa.Text),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("priority", "overtakes_left", "steps", "steps_done")),
    sa.Column("step_work", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("timings", "result", "metadata", "callback")),
    *(sa.Column(name, sa.String) for name in ("stage", "source_id", "idempotency_key", "fingerprint", "callback_url")),
    sa.Column("callback_due_at", sa.Double),
    sa.Column("expires_at", sa.Double),
    sa.Index("jobs_by_kind", "kind", "id"),
    sa.Index("jobs_by_status", "status"),
    sa.Index("jobs_by_key", "idempotency_key", unique=True),
    sa.Index("jobs_by_callback", "callback_due_at"),
    sa.Index("jobs_by_expiry", "expires_at"),
)

# A job's metadata again, in a form that an index can search.
job_labels = sa.Table(
    "job_labels",
    schema,
    sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("value", sa.String, nullable=False),
    sa.Index("job_labels_by_value", "name", "value", "job_id"),
)

paces = sa.Table(
    "paces",
    schema,
    sa.Column("model", sa.String, primary_key=True),
    sa.Column("work_class", sa.Integer, primary_key=True),
    sa.Column("step_rate", sa.Double, nullable=False),
    sa.Column("other_rate", sa.Double),
)

files = sa.Table(
    "files",
    schema,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("filename", sa.Text, nullable=False),
    sa.Column("purpose", sa.String, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("width", sa.Integer, nullable=False),
    sa.Column("height", sa.Integer, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("created_at", sa.Double, nullable=False),
)
