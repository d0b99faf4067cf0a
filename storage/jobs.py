"""Job records: the one truth about what was asked and how it ended. Every call blocks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from storage import tallies
from storage.clock import NOW
from storage.paging import existing, paged
from storage.priorities import take_place
from storage.queue import Producer
from storage.records import Job, Kind, Load, NewJob, Output, Progress, Status, Waiting
from storage.tables import COUNTS_AS_QUEUED, IS_IN_LINE, IS_RENDER, job_labels, jobs

UNFINISHED = jobs.c.status.in_(["queued", "in_progress"])
NOT_STARTED: dict[str, Any] = {"stage": None, "steps_done": 0, "timings": {}, "result": {}}


def _fence(job_id: object, starts: object) -> tuple[sa.ColumnElement[bool], ...]:
    return jobs.c.id == job_id, jobs.c.status == "in_progress", jobs.c.starts == starts


# These are polled, and building a statement costs more than running it.
BY_ID = jobs.select().where(jobs.c.id == sa.bindparam("id"))
AGE = sa.select(NOW - jobs.c.created_at).where(jobs.c.id == sa.bindparam("id"))
IS_HELD = sa.select(sa.exists().where(*_fence(sa.bindparam("id"), sa.bindparam("starts"))))
OF_MODEL = jobs.c.model == sa.bindparam("model")
ANY_QUEUED = sa.select(sa.exists().where(IS_IN_LINE, OF_MODEL))
COUNT_QUEUED = sa.select(sa.func.count()).where(COUNTS_AS_QUEUED, jobs.c.owner == sa.bindparam("owner"))
_PLACE = (jobs.c.priority, jobs.c.sequence)
_WAITING = sa.select(
    jobs.c.id, jobs.c.status, jobs.c.steps - jobs.c.steps_done, jobs.c.step_work, jobs.c.stage, *_PLACE
)
FRONT = sa.union_all(
    _WAITING.where(jobs.c.status == "in_progress", IS_RENDER, OF_MODEL),
    _WAITING.where(IS_IN_LINE, OF_MODEL).order_by(*_PLACE).limit(sa.bindparam("limit")).subquery().select(),
)
LOADS = (
    sa.select(jobs.c.step_work, sa.func.count(), sa.func.sum(jobs.c.steps))
    .where(IS_IN_LINE, OF_MODEL)
    .where(sa.tuple_(*_PLACE) > sa.tuple_(sa.bindparam("after_priority"), sa.bindparam("after_sequence")))
    .where(sa.tuple_(*_PLACE) < sa.tuple_(sa.bindparam("priority"), sa.bindparam("sequence")))
    .group_by(jobs.c.step_work)
)


class KeyTaken(Exception):
    """Another job has this idempotency key."""


class QueueFull(Exception):
    pass


class JobStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._queue = Producer(engine)

    def submit(self, new: NewJob, most_queued: int | None = None, takes: Sequence[NewJob] = ()) -> Job:
        """Record and enqueue in one transaction."""
        with self._engine.begin() as transaction:
            job = self.insert(transaction, new)
            if most_queued and _count_queued(transaction, new.owner) > most_queued:
                raise QueueFull
            for take in takes:
                self.insert(transaction, take)
        return job

    def insert(self, transaction: sa.Connection, new: NewJob) -> Job:
        values = {"status": "queued", "outputs": [], "callback": {}, "created_at": NOW, "wakes": int(bool(new.loop))}
        # In a column too, since PostgreSQL cannot look into JSON that holds a NUL.
        values["reasoner"] = (new.loop or {}).get("reasoner")
        counters = dict.fromkeys(("attempts", "starts", "priority", "overtakes_left", "leased_until"), 0)
        expiry = {"expires_at": new.keep_seconds and NOW + new.keep_seconds}
        insert = jobs.insert().values(vars(new) | values | counters | expiry | NOT_STARTED)
        try:
            row = transaction.execute(insert.returning(jobs)).one()
        except sa.exc.IntegrityError as error:
            raise KeyTaken from error
        for name, value in new.metadata.items():
            transaction.execute(job_labels.insert().values(job_id=new.id, name=name, value=value))
        if new.loop:
            return Job.of(row)
        self._queue.enqueue(transaction, new.model, new.id, priority := take_place(transaction, new))
        return replace(Job.of(row), priority=priority)

    def deliver_again(self, job: Job, worker: str) -> None:
        """For an unfinished job that the queue takes to be done. It is first put in this worker's name, so that only
        one does so, and so that another does if this one dies in between.
        """
        if self._one(_advance(job, worker=worker).where(jobs.c.worker.is_not_distinct_from(job.worker))) is None:
            return
        self._queue.forget([job.id])
        with self._engine.begin() as transaction:
            self._queue.enqueue(transaction, job.model, job.id, priority=1)

    def undelivered(self, model: str) -> list[Job]:
        """The running jobs that the queue would not hand out again."""
        running = self._all(jobs.select().where(jobs.c.status == "in_progress", IS_RENDER, jobs.c.model == model))
        held = self._queue.still_holds([job.id for job in running]) if running else set()
        return [job for job in running if job.id not in held]

    def prune_queue(self, seconds: float) -> None:
        self._queue.forget_done(seconds)

    def count_queued(self, owner: str) -> int:
        with self._engine.connect() as connection:
            return _count_queued(connection, owner)

    def known(self, ids: list[str]) -> set[str]:
        return existing(self._engine, jobs, ids)

    def get(self, job_id: str) -> Job | None:
        return next(map(Job.of, self._read(BY_ID, id=job_id)), None)

    def with_key(self, idempotency_key: str) -> Job | None:
        return self._one(jobs.select().where(jobs.c.idempotency_key == idempotency_key))

    def page(
        self,
        kind: Kind,
        owners: Collection[str] | None = None,
        *,
        after: str | None,
        limit: int,
        newest_first: bool,
        status: Status | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> list[Job]:
        labels = [job_labels.alias() for _ in metadata or ()]
        ids = labels[0].c.job_id if labels else None
        query = paged(jobs, owners, after=after, limit=limit, newest_first=newest_first, ids=ids)
        query = query.where(jobs.c.kind == kind, jobs.c.parent_id.is_(None))
        for label, (name, value) in zip(labels, (metadata or {}).items(), strict=True):
            query = query.join(label, label.c.job_id == jobs.c.id).where(label.c.name == name, label.c.value == value)
        return self._all(query if status is None else query.where(jobs.c.status == status))

    def unfinished(self, kind: Kind) -> list[Job]:
        return self._all(jobs.select().where(UNFINISHED, jobs.c.kind == kind, jobs.c.parent_id.is_(None)))

    def takes_of(self, loop_ids: Collection[str]) -> list[Job]:
        return self._all(jobs.select().where(jobs.c.parent_id.in_(loop_ids)).order_by(jobs.c.sequence))

    def expired(self) -> list[Job]:
        return self._all(jobs.select().where(jobs.c.expires_at < NOW, ~UNFINISHED).limit(1000))

    def queue_of(self, model: str, limit: int) -> list[Waiting]:
        """The running jobs and the first `limit` that are queued, in the order in which they run."""
        return sorted((Waiting(*row) for row in self._read(FRONT, model=model, limit=limit)), key=lambda job: job.place)

    def loads_between(self, model: str, first: Waiting, last: Waiting) -> list[Load]:
        """Without those two."""
        after = {"after_priority": first.priority, "after_sequence": first.sequence}
        rows = self._read(LOADS, model=model, **after, priority=last.priority, sequence=last.sequence)
        return [Load(*row) for row in rows]

    def any_queued(self, model: str) -> bool:
        return bool(self._read(ANY_QUEUED, model=model)[0][0])

    def is_held(self, job_id: str, starts: int) -> bool:
        """By the worker that made this start of it."""
        return bool(self._read(IS_HELD, id=job_id, starts=starts)[0][0])

    def delete(self, job_id: str) -> list[str]:
        """With its takes. Returns their ids and its own."""
        with self._engine.begin() as transaction:
            transaction.execute(jobs.delete().where(jobs.c.id == job_id))
            return [job_id, *transaction.scalars(jobs.delete().where(jobs.c.parent_id == job_id).returning(jobs.c.id))]

    # The transitions below return None for a job that is deleted or already finished. Those that take the job that
    # `start` gave also return None once another worker has started it.

    def start(self, job_id: str, worker: str = "") -> Job | None:
        counters = {"attempts": jobs.c.attempts + 1, "starts": jobs.c.starts + 1}
        if not (ages := self._read(AGE, id=job_id)):
            return None
        fresh = NOT_STARTED | {"timings": {"queued": round(ages[0][0], 3)}}
        update = jobs.update().where(jobs.c.id == job_id, UNFINISHED)
        job = self._one(update.values(**fresh, **counters, status="in_progress", worker=worker).returning(jobs))
        if job and job.parent_id:
            is_waiting = (jobs.c.id == job.parent_id, jobs.c.status == "queued")
            self._one(jobs.update().where(*is_waiting).values(status="in_progress").returning(jobs))
        return job

    def report(self, held: Job, progress: Progress) -> Job | None:
        return self._one(_advance(held, **vars(progress)))

    def release(self, held: Job) -> Job | None:
        """Undo `start`, so that an orderly stop does not count as a crash."""
        return self._one(_advance(held, **NOT_STARTED, status="queued", attempts=jobs.c.attempts - 1))

    def excuse(self, held: Job) -> Job | None:
        """As `release`, for a job that the queue takes to be done. It stays in progress, to be delivered again."""
        return self._one(_advance(held, attempts=jobs.c.attempts - 1))

    def complete(self, held: Job, progress: Progress, outputs: list[Output]) -> Job | None:
        return self._finish(held, progress, status="completed", outputs=[vars(output) for output in outputs])

    def fail(self, held: Job, progress: Progress, code: str, message: str) -> Job | None:
        return self._finish(held, progress, status="failed", error_code=code, error_message=message)

    def _finish(self, held: Job, progress: Progress, **values: object) -> Job | None:
        times = ending(held)
        with self._engine.begin() as transaction:
            if held.parent_id:
                # The loop's row first, as everywhere, so that no two writers lock each other out.
                wake = jobs.update().where(jobs.c.id == held.parent_id, UNFINISHED).values(wakes=jobs.c.wakes + 1)
                transaction.execute(wake)
            if row := transaction.execute(_advance(held, **vars(progress), **values, **times)).one_or_none():
                tallies.add(transaction, held.model, progress.timings | {row.status: row.finished_at - held.created_at})
        return Job.of(row) if row else None

    def _read(self, statement: sa.Executable, **parameters: object) -> Sequence[Any]:
        with self._engine.connect() as connection:
            return connection.execute(statement, parameters).all()

    def _one(self, statement: sa.Executable) -> Job | None:
        return next(iter(self._all(statement)), None)

    def _all(self, statement: sa.Executable) -> list[Job]:
        with self._engine.begin() as transaction:
            return [Job.of(row) for row in transaction.execute(statement).all()]


def ending(held: Job) -> dict[str, Any]:
    """Its webhook falls due in the write that ends it, so that no crash can come between the two."""
    return {
        "finished_at": NOW,
        "callback_due_at": NOW if held.callback_url else None,
        "expires_at": held.keep_seconds and NOW + held.keep_seconds,
    }


def _advance(held: Job, **values: Any) -> sa.Update:
    return jobs.update().where(*_fence(held.id, held.starts)).values(**values).returning(jobs)


def _count_queued(connection: sa.Connection, owner: str) -> int:
    return connection.scalar(COUNT_QUEUED, {"owner": owner}) or 0
