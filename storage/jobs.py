"""Job records: the one truth about what was asked and how it ended."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from storage import tallies
from storage.queue import ANALYZE_QUEUE, GATEWAY_QUEUE, REFINE_QUEUE, RENDER_QUEUE, Queues, Workflow
from storage.records import CANCELLED, Footage, Job, Kind, NewJob, Status
from storage.schedule import OVERTAKES, new_place
from storage.tables import COUNTS_AS_QUEUED, HAS_WORKING_FILES, NOW, Store, analysis_videos, job_labels, jobs, paged

ABANDONED_SECONDS = 600
UNFINISHED = jobs.c.status.in_(["queued", "in_progress"])
COUNTERS = ("attempts", "steps_done", "saved_steps", "rest_done", "previews_asked")
NOT_STARTED = {"status": "queued", "outputs": [], "callback": {}, "timings": {}, "result": {}, "can_pause": False}

# These run for every submit and poll, and building a statement costs more than running it.
BY_ID = jobs.select().where(jobs.c.id == sa.bindparam("id"))
COUNT_QUEUED = sa.select(sa.func.count()).where(COUNTS_AS_QUEUED, jobs.c.owner == sa.bindparam("owner"))


class KeyTaken(Exception):
    """Another job has this idempotency key."""


class QueueFull(Exception):
    pass


def queue_of(job: NewJob) -> str:
    if job.kind == "analysis":
        return ANALYZE_QUEUE + job.model
    return REFINE_QUEUE + job.refinement.reasoner if job.refinement else RENDER_QUEUE + job.model


class JobStore(Store):
    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine)
        self.queues = Queues(engine)

    def submit(
        self, new: NewJob, most_queued: int | None = None, takes: Sequence[NewJob] = (), videos: Sequence[Footage] = ()
    ) -> Job:
        """Record and enqueue in one transaction, with a refinement's first takes or an analysis's videos."""
        with self.engine.begin() as transaction:
            job = self.insert(transaction, new)
            if most_queued and transaction.execute(COUNT_QUEUED, {"owner": new.owner}).scalar_one() > most_queued:
                raise QueueFull
            for take in takes:
                self.insert(transaction, take)
            if videos:
                transaction.execute(analysis_videos.insert(), [vars(video) | {"job_id": new.id} for video in videos])
                transaction.execute(jobs.update().filter_by(id=new.id).values(saved_steps=len(videos)))
        return job

    def insert(self, transaction: sa.Connection, new: NewJob) -> Job:
        refinement = new.refinement and new.refinement.model_dump()
        workflow: Workflow = "analyze" if new.kind == "analysis" else "refine" if new.refinement else "render"
        priority = new_place(transaction, new) if workflow == "render" else 1
        values = {"created_at": NOW, "refinement": refinement, "priority": priority, "overtakes_left": OVERTAKES}
        expiry = {"expires_at": new.keep_seconds and NOW + new.keep_seconds}
        insert = jobs.insert().values(vars(new) | values | expiry | NOT_STARTED | dict.fromkeys(COUNTERS, 0))
        try:
            row = transaction.execute(insert.returning(jobs)).one()
        except sa.exc.IntegrityError as error:
            raise KeyTaken from error
        for name, value in new.metadata.items():
            transaction.execute(job_labels.insert().values(job_id=new.id, name=name, value=value))
        self.queues.enqueue(transaction, workflow, new.id, queue_of(new), priority)
        return Job.of(row)

    def end(self, transaction: sa.Connection, which: sa.ColumnElement[bool], **values: Any) -> list[Job]:
        """They fail if `values` has an error_code. A webhook is enqueued in the same write, so no crash loses it."""
        values["status"] = "failed" if values.get("error_code") else "completed"
        update = jobs.update().where(which, UNFINISHED).values(finished_at=NOW, expires_at=NOW + jobs.c.keep_seconds)
        ended = list(map(Job.of, transaction.execute(update.values(values).returning(jobs))))
        for job in ended:
            if job.callback_url:
                self.queues.enqueue(transaction, "webhook", job.id, GATEWAY_QUEUE)
        return ended

    def cancel(self, job_id: str, **values: Any) -> list[Job]:
        """Gives those that it has ended: the job and its unfinished takes."""
        error = {"error_code": CANCELLED, "error_message": "The job was cancelled."} | values
        with self.engine.begin() as transaction:
            ended = self.end(transaction, jobs.c.id == job_id, **error)
            ended += self.end(transaction, jobs.c.parent_id == job_id, **error)
            for job in ended:
                tallies.add(transaction, job)
        return ended

    def cancel_abandoned(self, timeout: float) -> list[Job]:
        """Their records stay for a while, to tell a gateway that was only cut off."""
        message = "The job was cancelled, because the gateway that waited for it sent no heartbeat. Send it again."
        cancel = partial(self.cancel, error_message=message, expires_at=NOW + ABANDONED_SECONDS)
        return [job for job_id in self.queues.abandoned(timeout) for job in cancel(job_id)]

    def ask_for_preview(self, job_id: str) -> int:
        """The number of this wish, which the job's result has once it is met. 0 unless the job is running."""
        update = (
            jobs.update().filter_by(id=job_id, status="in_progress").values(previews_asked=jobs.c.previews_asked + 1)
        )
        return next((row[0] for row in self.read(update.returning(jobs.c.previews_asked))), 0)

    def ended_with_working_files(self) -> list[Job]:
        return self._all(jobs.select().where(HAS_WORKING_FILES, jobs.c.finished_at.is_not(None)))

    def forget_working_files(self, job_id: str) -> None:
        self.write(jobs.update().filter_by(id=job_id).values(saved_steps=0, previews_asked=0))

    def count_queued(self, owner: str) -> int:
        return int(self.read(COUNT_QUEUED, owner=owner)[0][0])

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._all(BY_ID, id=job_id)), None)

    def get_all(self, ids: Collection[str]) -> list[Job]:
        return list(map(Job.of, self.read_in(jobs.select(), jobs.c.id, ids)))

    def still_unfinished(self, ids: Collection[str]) -> set[str]:
        rows = self.read_in(sa.select(jobs.c.id, jobs.c.finished_at), jobs.c.id, ids)
        return {job_id for job_id, finished_at in rows if finished_at is None}

    def with_key(self, idempotency_key: str) -> Job | None:
        return next(iter(self._all(jobs.select().where(jobs.c.idempotency_key == idempotency_key))), None)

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
        ids = labels[0].c.job_id if labels else jobs.c.id
        query = paged(jobs, ids, owners, after, newest_first).limit(limit)
        query = query.where(jobs.c.kind == kind, jobs.c.parent_id.is_(None))
        for label, (name, value) in zip(labels, (metadata or {}).items(), strict=True):
            query = query.join(label, label.c.job_id == jobs.c.id).where(label.c.name == name, label.c.value == value)
        return self._all(query if status is None else query.where(jobs.c.status == status))

    def unfinished(self, kind: Kind) -> list[Job]:
        return self._all(jobs.select().where(UNFINISHED, jobs.c.kind == kind, jobs.c.parent_id.is_(None)))

    def tied_to_connections(self) -> list[Job]:
        """With no Idempotency-Key, an image's job ends with the connection that waits for it."""
        return [job for job in self.unfinished("image") if job.idempotency_key is None]

    def takes_of(self, ids: Collection[str]) -> list[Job]:
        return list(map(Job.of, self.read_in(jobs.select().order_by(jobs.c.sequence), jobs.c.parent_id, ids)))

    def expired(self) -> list[Job]:
        return self._all(jobs.select().where(jobs.c.expires_at < NOW, ~UNFINISHED).limit(1000))

    def delete(self, job_id: str) -> list[str]:
        """With its takes. Returns their ids and its own."""
        with self.engine.begin() as transaction:
            transaction.execute(jobs.delete().where(jobs.c.id == job_id))
            return [job_id, *transaction.scalars(jobs.delete().where(jobs.c.parent_id == job_id).returning(jobs.c.id))]

    def now(self) -> float:
        """By the clock of the jobs' times."""
        return float(self.read(sa.select(NOW))[0][0])

    def _all(self, query: sa.Executable, **parameters: object) -> list[Job]:
        return list(map(Job.of, self.read(query, **parameters)))
