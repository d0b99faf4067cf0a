"""Running totals over all workers, which outlive the jobs that they count."""

from typing import NamedTuple

import sqlalchemy as sa

from storage.records import CANCELLED, Job
from storage.tables import IS_RENDER, NOW, Store, jobs, tallies

# SQLite and PostgreSQL spell this alike, where SQLAlchemy has a construct for each.
ADD = sa.text(
    "INSERT INTO tallies (model, name, count, seconds) VALUES (:model, :name, 1, :seconds) ON CONFLICT (model, name) "
    "DO UPDATE SET count = tallies.count + 1, seconds = tallies.seconds + :seconds"
)


class Tally(NamedTuple):
    model: str
    name: str
    number: int
    seconds: float


def add(transaction: sa.Connection, job: Job) -> None:
    """Counts a job that has ended. A refinement's takes have counted their own stages."""
    seconds_by_name: dict[str, float]
    outcome = CANCELLED if job.error_code == CANCELLED else job.status
    if job.refinement:
        seconds_by_name = {name: job.timings[name] for name in ("enhancing", "judging") if name in job.timings}
    else:
        seconds_by_name = job.timings | {outcome: (job.finished_at or 0) - job.created_at}
    # In one order, so that two workers cannot lock each other out.
    for name, seconds in sorted(seconds_by_name.items()):
        transaction.execute(ADD, {"model": job.model, "name": name, "seconds": seconds})


class Tallies(Store):
    def totals(self) -> list[Tally]:
        return list(map(Tally._make, self.read(tallies.select())))

    def backlog(self) -> list[Tally]:
        """By status, with the age of the oldest."""
        query = sa.select(jobs.c.model, jobs.c.status, sa.func.count(), NOW - sa.func.min(jobs.c.created_at))
        query = query.where(jobs.c.status.in_(["queued", "in_progress"]), IS_RENDER)
        return list(map(Tally._make, self.read(query.group_by(jobs.c.model, jobs.c.status))))
