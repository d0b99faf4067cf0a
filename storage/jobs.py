"""Job records: the one truth about what was asked and how it ended. Every call blocks."""

import time
from dataclasses import dataclass, fields
from typing import Any, Literal

import sqlalchemy as sa

from storage.paging import new_id, paged
from storage.queue import Producer

Kind = Literal["video", "image"]
Status = Literal["queued", "in_progress", "completed", "failed"]

jobs = sa.Table(
    "jobs",
    sa.MetaData(),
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
    sa.Index("jobs_by_kind", "kind", "id"),
    sa.Index("jobs_by_status", "status"),
)
UNFINISHED = jobs.c.status.in_(["queued", "in_progress"])


@dataclass(frozen=True)
class Output:
    key: str
    media_type: str
    size: int


@dataclass(frozen=True)
class Job:
    id: str
    kind: Kind
    model: str
    status: Status
    request: dict[str, Any]
    warnings: list[str]
    outputs: list[Output]
    error_code: str | None
    error_message: str | None
    attempts: int
    created_at: float
    finished_at: float | None

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")


def new_job_id(kind: Kind) -> str:
    return new_id(f"{kind}_")


def _job(row: sa.Row[Any]) -> Job:
    values: dict[str, Any] = {field.name: getattr(row, field.name) for field in fields(Job)}
    values["outputs"] = [Output(**output) for output in row.outputs]
    return Job(**values)


class JobStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._queue = Producer(engine)

    def submit(self, job_id: str, kind: Kind, model: str, request: dict[str, Any], warnings: list[str]) -> Job:
        """Record and enqueue in one transaction."""
        insert = jobs.insert().values(
            id=job_id,
            kind=kind,
            model=model,
            status="queued",
            request=request,
            warnings=warnings,
            outputs=[],
            attempts=0,
            created_at=time.time(),
        )
        with self._engine.begin() as transaction:
            row = transaction.execute(insert.returning(jobs)).one()
            # DBOS breaks ties by a timestamp that older SQLite rounds to the second.
            self._queue.enqueue(transaction, model, job_id, priority=row.sequence)
        return _job(row)

    def get(self, job_id: str) -> Job | None:
        return self._one(jobs.select().where(jobs.c.id == job_id))

    def page(self, kind: Kind, *, after: str | None, limit: int, newest_first: bool) -> list[Job]:
        query = paged(jobs, after=after, limit=limit, newest_first=newest_first).where(jobs.c.kind == kind)
        with self._engine.connect() as connection:
            return [_job(row) for row in connection.execute(query)]

    def unfinished(self, kind: Kind) -> list[Job]:
        with self._engine.connect() as connection:
            return [_job(row) for row in connection.execute(jobs.select().where(UNFINISHED, jobs.c.kind == kind))]

    def delete(self, job_id: str) -> Job | None:
        return self._one(jobs.delete().where(jobs.c.id == job_id).returning(jobs))

    # The transitions below return None for a job that is deleted or already finished.

    def start(self, job_id: str) -> Job | None:
        return self._advance(job_id, status="in_progress", attempts=jobs.c.attempts + 1)

    def release(self, job_id: str) -> Job | None:
        """Undo `start`, so that an orderly stop does not count as a crash."""
        running = jobs.c.status == "in_progress"
        return self._advance(job_id, running, status="queued", attempts=jobs.c.attempts - 1)

    def complete(self, job_id: str, outputs: list[Output]) -> Job | None:
        stored = [vars(output) for output in outputs]
        return self._advance(job_id, status="completed", outputs=stored, finished_at=time.time())

    def fail(self, job_id: str, code: str, message: str) -> Job | None:
        return self._advance(job_id, status="failed", error_code=code, error_message=message, finished_at=time.time())

    def _advance(self, job_id: str, *conditions: sa.ColumnElement[bool], **values: object) -> Job | None:
        update = jobs.update().where(jobs.c.id == job_id, UNFINISHED, *conditions).values(**values)
        return self._one(update.returning(jobs))

    def _one(self, statement: sa.Executable) -> Job | None:
        with self._engine.begin() as transaction:
            row = transaction.execute(statement).one_or_none()
        return None if row is None else _job(row)
