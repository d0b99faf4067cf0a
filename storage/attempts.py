"""What a workflow writes to the job that it holds. Every call blocks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from storage import tallies
from storage.jobs import NOT_STARTED, UNFINISHED, JobStore
from storage.queue import GATEWAY_QUEUE, Claim
from storage.records import Delivery, Job, NewJob, Output
from storage.tables import NOW, jobs

# A job that has brought its process down this often is not tried again.
MAX_CRASHES = 3


class JobGone(Exception):
    """It was deleted, it has ended, or another executor holds it now."""


class Attempt:
    """Each call raises JobGone once the claim is void, so that an executor that wakes up late changes nothing."""

    def __init__(self, store: JobStore, claim: Claim) -> None:
        self.job_id, self.number = claim.job_id, claim.number
        self._store = store
        self._is_held = sa.and_(jobs.c.id == claim.job_id, claim.is_held)

    def read(self) -> Job:
        return _job_or_gone(self._store.read(jobs.select().where(self._is_held)))

    def write(self, **values: Any) -> Job:
        return _job_or_gone(self._store.read(self._update(values)))

    def start_render(self) -> Job:
        """It counts as a crash until the job ends or is released."""
        started = {"status": "in_progress", "attempts": self._as_claimed.attempts + 1}
        waited = round(self._store.now() - self._as_claimed.created_at, 3)
        job = self.write(**NOT_STARTED | started | {"timings": {"queued": waited}})
        if job.parent_id:
            # Apart, since all other writers lock a refinement before its takes.
            self._store.write(jobs.update().filter_by(id=job.parent_id, status="queued").values(status="in_progress"))
        return job

    def release_render(self) -> Job:
        """Undoes the start, so that an orderly stop does not count as a crash."""
        return self.write(**NOT_STARTED, status="queued", attempts=self._as_claimed.attempts)

    def add_takes(self, takes: Sequence[NewJob]) -> None:
        with self._store.engine.begin() as transaction:
            # The write locks the job's row, so that no deletion comes between it and the inserts.
            _job_or_gone(transaction.execute(self._update({"status": jobs.c.status})))
            for take in takes:
                self._store.insert(transaction, take)

    def record_verdict(self, take_id: str, verdict: dict[str, Any], **values: Any) -> None:
        with self._store.engine.begin() as transaction:
            _job_or_gone(transaction.execute(self._update(values)))
            transaction.execute(jobs.update().where(jobs.c.id == take_id).values(verdict=verdict))

    def finish(self, outputs: Sequence[Output] = (), dropped_takes: Collection[str] = (), **values: Any) -> Job:
        """It fails if `values` has an error_code. Its webhook is enqueued in the same write, so no crash loses it."""
        values["status"] = "failed" if values.get("error_code") else "completed"
        ending = {"outputs": list(map(vars, outputs)), "finished_at": NOW, "expires_at": NOW + jobs.c.keep_seconds}
        with self._store.engine.begin() as transaction:
            job = _job_or_gone(transaction.execute(self._update(values | ending)))
            if dropped_takes:
                transaction.execute(jobs.delete().where(jobs.c.id.in_(dropped_takes)))
            if job.callback_url:
                self._store.queues.enqueue(transaction, "webhook", job.id, GATEWAY_QUEUE)
            tallies.add(transaction, job)
            return job

    def record_delivery(self, delivery: Delivery) -> None:
        if not self._store.write(jobs.update().where(self._is_held).values(callback=vars(delivery))):
            raise JobGone

    @cached_property
    def _as_claimed(self) -> Job:
        """Crashes are counted from this, so that a write that is repeated after an outage counts once."""
        return self.read()

    def _update(self, values: Mapping[str, Any]) -> sa.Executable:
        return jobs.update().where(self._is_held, UNFINISHED).values(**values).returning(jobs)


def _job_or_gone(rows: Iterable[sa.Row[Any]]) -> Job:
    if not (found := list(rows)):
        raise JobGone
    return Job.of(found[0])
