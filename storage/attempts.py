"""What a workflow writes to the job that it holds. Every call blocks."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from storage import tallies
from storage.jobs import UNFINISHED, JobStore
from storage.queue import Claim
from storage.records import Delivery, Job, NewJob, Output
from storage.schedule import OVERTAKES, count_overtake, new_place
from storage.tables import findings, jobs

# A job that has brought its process down this often is not tried again.
MAX_CRASHES = 3
AT_ITS_STATE: dict[str, Any] = {"steps_done": jobs.c.saved_steps, "can_pause": False}


class JobGone(Exception):
    """It was deleted, it has ended, or another executor holds it now."""


class Attempt:
    """Each call raises JobGone once the claim is void, so that an executor that wakes up late changes nothing."""

    def __init__(self, store: JobStore, claim: Claim) -> None:
        self.job_id, self.number, self.part = claim.job_id, claim.number, claim.part
        self._store = store
        self._is_claimed = claim.is_held
        self._is_held = sa.and_(jobs.c.id == claim.job_id, claim.is_held)

    def read(self) -> Job:
        return _job_or_gone(self._store.read(jobs.select().where(self._is_held)))

    def write(self, **values: Any) -> Job:
        return _job_or_gone(self._store.read(self._update(values)))

    @contextmanager
    def locking(self) -> Iterator[tuple[sa.Connection, Job]]:
        """A transaction in which nobody else can change, end or delete the job."""
        with self._store.engine.begin() as transaction:
            yield transaction, _job_or_gone(transaction.execute(self._update({"status": jobs.c.status})))

    def start_render(self) -> Job:
        """It counts as a crash until the job ends or is released."""
        before = self._as_claimed
        waited = self._store.now() - before.created_at
        timings = {"queued": round(waited, 3)}
        if before.stage == "paused":
            pause = max(0, waited - sum(before.timings.values()))
            timings = before.timings | {"paused": round(before.timings.get("paused", 0) + pause, 3)}
        job = self.write(
            **AT_ITS_STATE, status="in_progress", stage=None, attempts=before.attempts + 1, timings=timings
        )
        # Apart, since all other writers lock a refinement before its takes.
        if job.parent_id:
            self._store.write(jobs.update().filter_by(id=job.parent_id, status="queued").values(status="in_progress"))
        count_overtake(self._store, self._store.queues, job)
        return job

    def release_render(self) -> Job:
        """Undoes the start, so that an orderly stop does not count as a crash."""
        return self.write(**AT_ITS_STATE, status="queued", stage=None, attempts=self._as_claimed.attempts, timings={})

    def pause_render(self, *, had_its_share: bool, **values: Any) -> None:
        """Puts the job back at the front of its priority, for any worker to go on with."""
        before = self._as_claimed
        values |= {"status": "queued", "stage": "paused", "attempts": before.attempts}
        values |= {"overtakes_left": OVERTAKES} if had_its_share else {}
        with self._store.engine.begin() as transaction:
            place = new_place(transaction, before, at_the_front=True)
            _job_or_gone(transaction.execute(self._update(values | {"priority": place})))
            self._store.queues.move(transaction, self.job_id, place, hand_back=True)

    def add_takes(self, takes: Sequence[NewJob]) -> None:
        with self.locking() as (transaction, _):
            for take in takes:
                self._store.insert(transaction, take)

    def record_verdict(self, take_id: str, verdict: dict[str, Any], **values: Any) -> None:
        with self._store.engine.begin() as transaction:
            _job_or_gone(transaction.execute(self._update(values)))
            transaction.execute(jobs.update().where(jobs.c.id == take_id).values(verdict=verdict))

    def finish(self, outputs: Sequence[Output] = (), dropped_takes: Collection[str] = (), **values: Any) -> Job:
        with self._store.engine.begin() as transaction:
            if not (ended := self._store.end(transaction, self._is_held, outputs=list(map(vars, outputs)), **values)):
                raise JobGone
            (job,) = ended
            if dropped_takes:
                transaction.execute(jobs.delete().where(jobs.c.id.in_(dropped_takes)))
            tallies.add(transaction, job)
            return job

    def record_delivery(self, delivery: Delivery) -> None:
        update = jobs.update().where(self._is_held)
        if self.part is not None:
            update = findings.update().filter_by(job_id=self.job_id, number=self.part).where(self._is_claimed)
        if not self._store.write(update.values(callback=vars(delivery))):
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
