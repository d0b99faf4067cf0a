"""Running totals over all workers, which outlive the jobs that they count."""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from storage.records import Job
from storage.tables import IS_RENDER, NOW, Store, jobs, tallies


class Tally(NamedTuple):
    model: str
    name: str
    number: int
    seconds: float


def add(transaction: sa.Connection, job: Job) -> None:
    """Counts a job that has ended. A refinement's takes have counted their own stages."""
    seconds_by_name: dict[str, float]
    if job.refinement:
        seconds_by_name = {name: job.timings[name] for name in ("enhancing", "judging") if name in job.timings}
    else:
        seconds_by_name = job.timings | {job.status: (job.finished_at or 0) - job.created_at}
    insert = sqlite.insert if transaction.dialect.name == "sqlite" else postgresql.insert
    # In one order, so that two workers cannot lock each other out.
    for name, seconds in sorted(seconds_by_name.items()):
        more = {"count": tallies.c["count"] + 1, "seconds": tallies.c.seconds + seconds}
        first = insert(tallies).values(model=job.model, name=name, count=1, seconds=seconds)
        transaction.execute(first.on_conflict_do_update(index_elements=["model", "name"], set_=more))


class Tallies(Store):
    def totals(self) -> list[Tally]:
        return list(map(Tally._make, self.read(tallies.select())))

    def backlog(self) -> list[Tally]:
        """By status, with the age of the oldest."""
        query = sa.select(jobs.c.model, jobs.c.status, sa.func.count(), NOW - sa.func.min(jobs.c.created_at))
        query = query.where(jobs.c.status.in_(["queued", "in_progress"]), IS_RENDER)
        return list(map(Tally._make, self.read(query.group_by(jobs.c.model, jobs.c.status))))
