"""Job records: the one truth about what was asked and how it ended. Every call blocks."""

import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from storage.paging import paged
from storage.priorities import take_place
from storage.queue import Producer
from storage.records import Job, Kind, NewJob, Output, Progress, Status, Waiting
from storage.tables import job_labels, jobs

UNFINISHED = jobs.c.status.in_(["queued", "in_progress"])
NOT_STARTED: dict[str, Any] = {"stage": None, "steps_done": 0, "timings": {}, "result": {}}


class KeyTaken(Exception):
    """Another job has this idempotency key."""


class JobStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._queue = Producer(engine)

    def submit(self, new: NewJob) -> Job:
        """Record and enqueue in one transaction."""
        values = {"status": "queued", "outputs": [], "attempts": 0, "callback": {}, "created_at": time.time()}
        insert = jobs.insert().values(**vars(new), **values, **NOT_STARTED, priority=0, overtakes_left=0)
        with self._engine.begin() as transaction:
            try:
                row = transaction.execute(insert.returning(jobs)).one()
            except sa.exc.IntegrityError as error:
                raise KeyTaken from error
            for name, value in new.metadata.items():
                transaction.execute(job_labels.insert().values(job_id=new.id, name=name, value=value))
            priority = take_place(transaction, row.sequence, new.kind, new.model)
            self._queue.enqueue(transaction, new.model, new.id, priority)
        return Job.of(row)

    def get(self, job_id: str) -> Job | None:
        return self._one(jobs.select().where(jobs.c.id == job_id))

    def with_key(self, idempotency_key: str) -> Job | None:
        return self._one(jobs.select().where(jobs.c.idempotency_key == idempotency_key))

    def page(
        self,
        kind: Kind,
        *,
        after: str | None,
        limit: int,
        newest_first: bool,
        status: Status | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> list[Job]:
        query = paged(jobs, after=after, limit=limit, newest_first=newest_first).where(jobs.c.kind == kind)
        for name, value in (metadata or {}).items():
            labelled = sa.select(job_labels.c.job_id).where(job_labels.c.name == name, job_labels.c.value == value)
            query = query.where(jobs.c.id.in_(labelled))
        return self._all(query if status is None else query.where(jobs.c.status == status))

    def unfinished(self, kind: Kind) -> list[Job]:
        return self._all(jobs.select().where(UNFINISHED, jobs.c.kind == kind))

    def expired(self) -> list[Job]:
        return self._all(jobs.select().where(jobs.c.expires_at < time.time(), ~UNFINISHED))

    def queue_of(self, model: str) -> list[Waiting]:
        """In the order in which they run."""
        query = sa.select(jobs.c.id, jobs.c.status, jobs.c.steps - jobs.c.steps_done, jobs.c.step_work)
        query = query.where(UNFINISHED, jobs.c.model == model).order_by(jobs.c.priority)
        with self._engine.connect() as connection:
            return [Waiting(*row) for row in connection.execute(query)]

    def delete(self, job_id: str) -> Job | None:
        return self._one(jobs.delete().where(jobs.c.id == job_id).returning(jobs))

    # The transitions below return None for a job that is deleted or already finished.

    def start(self, job_id: str) -> Job | None:
        return self._advance(job_id, **NOT_STARTED, status="in_progress", attempts=jobs.c.attempts + 1)

    def report(self, job_id: str, progress: Progress) -> Job | None:
        return self._advance(job_id, jobs.c.status == "in_progress", **vars(progress))

    def release(self, job_id: str) -> Job | None:
        """Undo `start`, so that an orderly stop does not count as a crash."""
        running = jobs.c.status == "in_progress"
        return self._advance(job_id, running, **NOT_STARTED, status="queued", attempts=jobs.c.attempts - 1)

    def complete(self, job_id: str, progress: Progress, outputs: list[Output]) -> Job | None:
        return self._finish(job_id, progress, status="completed", outputs=[vars(output) for output in outputs])

    def fail(self, job_id: str, progress: Progress, code: str, message: str) -> Job | None:
        return self._finish(job_id, progress, status="failed", error_code=code, error_message=message)

    def _finish(self, job_id: str, progress: Progress, **values: object) -> Job | None:
        """Its webhook falls due in the same write, so that no crash can come between the two."""
        now = time.time()
        due = sa.case((jobs.c.callback_url.is_not(None), now))
        return self._advance(job_id, **vars(progress), **values, finished_at=now, callback_due_at=due)

    def _advance(self, job_id: str, *conditions: sa.ColumnElement[bool], **values: Any) -> Job | None:
        update = jobs.update().where(jobs.c.id == job_id, UNFINISHED, *conditions).values(**values)
        return self._one(update.returning(jobs))

    def _one(self, statement: sa.Executable) -> Job | None:
        return next(iter(self._all(statement)), None)

    def _all(self, statement: sa.Executable) -> list[Job]:
        with self._engine.begin() as transaction:
            return [Job.of(row) for row in transaction.execute(statement).all()]
