"""Loops: jobs that a gateway works on in turns, and whose renders are takes in the ordinary queue. Every call blocks.

A loop is woken when it is submitted and in the write that ends one of its takes. A gateway then leases it for a turn.
The calls that take the job that `claim` gave raise LoopGone once it is deleted or another gateway has it.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from storage import tallies
from storage.clock import NOW
from storage.jobs import UNFINISHED, JobStore, ending
from storage.records import Job, NewJob, Output
from storage.tables import jobs

OWN_STAGES = ("enhancing", "judging")
ANY_AWAKE = sa.select(sa.exists().where(jobs.c.wakes > 0))


class LoopGone(Exception):
    pass


class LoopStore:
    def __init__(self, engine: sa.Engine, store: JobStore) -> None:
        self._engine = engine
        self._jobs = store

    def any_awake(self) -> bool:
        with self._engine.connect() as connection:
            return bool(connection.scalar(ANY_AWAKE))

    def claim(self, limit: int, seconds: float, reasoners: Collection[str], *, all_but: bool) -> list[Job]:
        """The oldest that are awake, with owners taking turns. They use these reasoners, or `all_but` these."""
        is_due = (jobs.c.wakes > 0, jobs.c.leased_until < NOW)
        # As expressions, which keeps SQLite on the index of wakes.
        turn = sa.func.row_number().over(partition_by=jobs.c.owner + "", order_by=jobs.c.sequence + 0)
        awake = sa.select(jobs.c.id, jobs.c.leased_until, turn.label("turn")).where(jobs.c.wakes > 0)
        is_ours = jobs.c.reasoner.not_in(reasoners) if all_but else jobs.c.reasoner.in_(reasoners)
        ranked = awake.where(is_ours).subquery()
        query = sa.select(ranked.c.id).where(ranked.c.leased_until < NOW).order_by(ranked.c.turn, ranked.c.id)
        with self._engine.begin() as transaction:
            # Read first, so that it takes no write lock for loops that others have.
            if not (ids := transaction.scalars(query.limit(limit)).all()):
                return []
            lease = {"leased_until": NOW + seconds, "starts": jobs.c.starts + 1, "attempts": jobs.c.attempts + 1}
            claim = jobs.update().where(jobs.c.id.in_(ids), *is_due).values(lease).returning(jobs)
            return [Job.of(row) for row in transaction.execute(claim).all()]

    def require(self, held: Job) -> Job:
        """With what has been recorded since."""
        with self._engine.connect() as connection:
            if (row := connection.execute(jobs.select().where(*_fence(held))).one_or_none()) is None:
                raise LoopGone
        return replace(Job.of(row), wakes=held.wakes)

    def renew(self, held: Job, seconds: float) -> None:
        self.write(held, leased_until=NOW + seconds)

    def write(self, held: Job, **values: Any) -> None:
        with self._holding(held, **values):
            pass

    def add_takes(self, held: Job, takes: Sequence[NewJob]) -> None:
        with self._holding(held) as transaction:
            for take in takes:
                self._jobs.insert(transaction, take)

    def record_verdict(self, held: Job, take: Job, verdict: dict[str, Any], timings: dict[str, float]) -> None:
        with self._holding(held, timings=timings, attempts=1) as transaction:
            transaction.execute(jobs.update().where(jobs.c.id == take.id).values(verdict=verdict))

    def rest(self, held: Job) -> None:
        """Until its next wake, which may have come already."""
        self.write(held, wakes=jobs.c.wakes - held.wakes, **_let_go(held))

    def release(self, held: Job) -> None:
        """Leaves the turn to another gateway, or to the next start."""
        self.write(held, **_let_go(held))

    def finish(
        self, held: Job, outputs: Sequence[Output], dropped: Collection[str], timings: dict[str, float], **values: Any
    ) -> None:
        """It fails if `values` has an error. The dropped takes are deleted, which stops them."""
        status = "failed" if values.get("error_code") else "completed"
        values |= {"status": status, "outputs": [vars(output) for output in outputs], "timings": timings, "wakes": 0}
        with self._holding(held, **values, **ending(held)) as transaction:
            transaction.execute(jobs.delete().where(jobs.c.id.in_(dropped)))
            tallies.add(transaction, held.model, {name: timings[name] for name in OWN_STAGES if name in timings})

    @contextmanager
    def _holding(self, held: Job, **values: Any) -> Iterator[sa.Connection]:
        """The write locks the loop's row, so that no deletion comes between it and the block."""
        with self._engine.begin() as transaction:
            if not transaction.execute(
                jobs.update().where(*_fence(held)).values({"starts": held.starts} | values)
            ).rowcount:
                raise LoopGone
            yield transaction


def _let_go(held: Job) -> dict[str, Any]:
    """Counting up fences off a renewal that is still on its way."""
    return {"leased_until": 0, "attempts": 0, "stage": None, "starts": held.starts + 1}


def _fence(held: Job) -> tuple[sa.ColumnElement[bool], ...]:
    return jobs.c.id == held.id, jobs.c.starts == held.starts, UNFINISHED
