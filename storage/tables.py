"""The tables as the migrations leave them, and the ways to read and write them."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

# A statement can have only so many parameters.
IDS_AT_ONCE = 5000


class _Now(sa.FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(_Now)
def _in_postgres(*_: object, **__: object) -> str:
    return "CAST(EXTRACT(epoch FROM statement_timestamp()) AS DOUBLE PRECISION)"


@compiles(_Now, "sqlite")
def _in_sqlite(*_: object, **__: object) -> str:
    return "((julianday('now') - julianday('1970-01-01')) * 86400)"


NOW = _Now()
"""In Unix seconds. Hosts' clocks differ, so every time that one writes and another compares is the database's."""


class Text(sa.TypeDecorator[str]):
    """PostgreSQL refuses text that holds a NUL."""

    impl: sa.types.TypeEngine[str] | type[sa.String] = sa.String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value.replace("\0", "\N{REPLACEMENT CHARACTER}") if value and dialect.name != "sqlite" else value


class LongText(Text):
    impl = sa.Text
    cache_ok = True


schema = sa.MetaData()

# These pick the rows of the queue's indexes. A query gets such an index by having the same condition.
# Refinements and analyses render nothing themselves, and have no place in the queue.
IS_RENDER = sa.text("refinement IS NULL AND kind != 'analysis'")
IS_IN_LINE = sa.text(f"status = 'queued' AND {IS_RENDER}")
# Not by status, or PostgreSQL would look through all of this index for the few jobs that run.
HAS_A_PLACE = sa.text(f"finished_at IS NULL AND {IS_RENDER}")
IS_AWAITED = sa.text("awaited_by IS NOT NULL AND finished_at IS NULL")
HAS_WORKING_FILES = sa.text("saved_steps + previews_asked > 0")
# A refinement or an analysis counts as one for as long as it may add takes or windows.
COUNTS_AS_QUEUED = sa.text(f"parent_id IS NULL AND (status = 'queued' OR status = 'in_progress' AND NOT ({IS_RENDER}))")


def _partial_index(name: str, condition: sa.TextClause, *columns: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


jobs = sa.Table(
    "jobs",
    schema,
    sa.Column("sequence", sa.Integer, primary_key=True),
    sa.Column("id", Text, nullable=False, unique=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("model", Text, nullable=False),
    sa.Column("status", Text, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("outputs", sa.JSON, nullable=False),
    sa.Column("error_code", Text),
    sa.Column("error_message", LongText),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("priority", "overtakes_left", "steps", "steps_done")),
    sa.Column("step_work", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("timings", "result", "metadata", "callback")),
    *(sa.Column(name, Text) for name in ("stage", "source_id", "idempotency_key", "fingerprint", "callback_url")),
    sa.Column("expires_at", sa.Double),
    sa.Column("owner", Text, nullable=False),
    sa.Column("keep_seconds", sa.Double),
    *(sa.Column(name, sa.JSON(none_as_null=True)) for name in ("refinement", "verdict")),
    sa.Column("parent_id", Text),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("urgency", "saved_steps", "previews_asked")),
    sa.Column("rest_done", sa.Double, nullable=False),
    sa.Column("can_pause", sa.Boolean, nullable=False),
    sa.Column("awaited_by", Text),
    _partial_index("jobs_awaited", IS_AWAITED, "awaited_by"),
    _partial_index("jobs_by_parent", sa.text("parent_id IS NOT NULL"), "parent_id"),
    _partial_index("jobs_in_line", IS_IN_LINE, "model", "priority", "sequence", "step_work", "steps"),
    _partial_index("jobs_by_owner_and_place", HAS_A_PLACE, "model", "owner", "priority"),
    _partial_index("jobs_with_working_files", HAS_WORKING_FILES, "finished_at"),
    _partial_index("jobs_queued_by_owner", COUNTS_AS_QUEUED, "owner"),
    sa.Index("jobs_by_owner", "owner", "kind", "id"),
    sa.Index("jobs_by_kind", "kind", "id"),
    sa.Index("jobs_by_status", "status", "kind", "id"),
    sa.Index("jobs_by_owner_and_status", "owner", "status", "kind", "id"),
    sa.Index("jobs_by_key", "idempotency_key", unique=True),
    sa.Index("jobs_by_expiry", "expires_at"),
)


def _job_id() -> sa.Column[str]:
    return sa.Column("job_id", Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


# A job's metadata again, in a form that an index can search.
job_labels = sa.Table(
    "job_labels",
    schema,
    _job_id(),
    sa.Column("name", Text, primary_key=True),
    sa.Column("value", Text, nullable=False),
    sa.Index("job_labels_by_value", "name", "value", "job_id"),
)


def _part_of_analysis(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(name, schema, _job_id(), sa.Column("number", sa.Integer, primary_key=True), *columns)


analysis_videos = _part_of_analysis(
    "analysis_videos",
    sa.Column("name", LongText, nullable=False),
    sa.Column("source", sa.JSON, nullable=False),
)

windows = _part_of_analysis(
    "windows",
    sa.Column("video", sa.Integer, nullable=False),
    *(sa.Column(name, sa.Double) for name in ("start", "end")),
    sa.Column("outcome", sa.JSON(none_as_null=True)),
)

findings = _part_of_analysis(
    "findings",
    sa.Column("video", sa.Integer, nullable=False),
    sa.Column("event", sa.Integer, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("start", "end", "found_at")),
    sa.Column("clock", sa.Double),
    sa.Column("thumbnail", Text, nullable=False),
    sa.Column("callback", sa.JSON, nullable=False),
    sa.Index("findings_by_end", "job_id", "video", "event", "end"),
)

paces = sa.Table(
    "paces",
    schema,
    sa.Column("model", Text, primary_key=True),
    sa.Column("work_class", sa.Integer, primary_key=True),
    sa.Column("step_rate", sa.Double, nullable=False),
    sa.Column("other_rate", sa.Double),
)

files = sa.Table(
    "files",
    schema,
    sa.Column("id", Text, primary_key=True),
    sa.Column("filename", LongText, nullable=False),
    sa.Column("purpose", Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("width", sa.Integer, nullable=False),
    sa.Column("height", sa.Integer, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("owner", Text, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Index("files_by_expiry", "expires_at"),
)

responses = sa.Table(
    "responses",
    schema,
    sa.Column("id", Text, primary_key=True),
    sa.Column("owner", Text, nullable=False),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("earlier_ids", "input", "media_sizes", "body")),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Index("responses_by_expiry", "expires_at"),
)

heartbeats = sa.Table(
    "heartbeats",
    schema,
    sa.Column("executor", Text, primary_key=True),
    sa.Column("queue", Text, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
    sa.Column("has_left", sa.Boolean, nullable=False),
    sa.Column("call_address", Text),
)

facts = sa.Table("facts", schema, sa.Column("name", Text, primary_key=True), sa.Column("value", Text, nullable=False))

tallies = sa.Table(
    "tallies",
    schema,
    sa.Column("model", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("count", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)


class Store:
    """The base of the classes that use the tables. Every call blocks."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        # A lone statement needs no transaction, which on PostgreSQL costs two more round trips.
        self._direct = engine if engine.name == "sqlite" else engine.execution_options(isolation_level="AUTOCOMMIT")

    def read(self, query: sa.Executable, **parameters: object) -> list[Any]:
        """The rows of a query, or those that a write returns."""
        with self._direct.begin() as connection:
            return list(connection.execute(query, parameters))

    def read_in(self, query: sa.Select[Any], column: sa.Column[str], ids: Collection[str]) -> list[Any]:
        listed = list(ids)
        batches = (listed[start : start + IDS_AT_ONCE] for start in range(0, len(listed), IDS_AT_ONCE))
        return [row for batch in batches for row in self.read(query.where(column.in_(batch)))]

    def write(self, statement: sa.Executable) -> int:
        """Returns the number of rows that it changed."""
        with self._direct.begin() as connection:
            return connection.execute(statement).rowcount


def unexpired(table: sa.Table) -> sa.ColumnElement[bool]:
    """A row is gone from the moment that it expires, whenever the sweep comes."""
    return sa.or_(table.c.expires_at.is_(None), table.c.expires_at > NOW)


def paged(
    table: sa.Table, ids: sa.ColumnElement[str], owners: Collection[str] | None, after: str | None, newest_first: bool
) -> sa.Select[Any]:
    """In the order of `ids`, which may be a joined table's column. With no `owners`, everyone's."""
    query = table.select().order_by(ids.desc() if newest_first else ids)
    query = query if owners is None else query.where(table.c.owner.in_(owners))
    return query if after is None else query.where(ids < after if newest_first else ids > after)
