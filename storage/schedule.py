"""The order in which a model's jobs run, and how fast they have run.

Each priority has its own range of places. Within it the queue moves in rounds, in which each owner has one job, so that
a backlog holds up only its own owner.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from storage.queue import Queues
from storage.records import PRIORITIES, Job, NewJob, Status
from storage.tables import HAS_A_PLACE, IS_IN_LINE, IS_RENDER, Store, jobs, paces

# So many higher jobs may start while one waits at the front of its priority, which bounds its wait.
OVERTAKES = 8
# DBOS's priorities have 31 bits.
RANGE = 2**29
# For jobs that are paused.
ROOM_AT_THE_FRONT = 2**20

Place = tuple[int, int]
"""A job's priority and sequence number. Lower places run first."""


class Waiting(NamedTuple):
    """An unfinished job, as far as it holds others up."""

    id: str
    status: Status
    steps_left: int
    step_work: int
    stage: str | None = None
    priority: int = 0
    sequence: int = 0
    urgency: int = 1
    can_pause: bool = False
    rest_done: float = 0

    @property
    def has_the_engine(self) -> bool:
        return self.status == "in_progress" and not (self.stage == "encoding" and self.steps_left <= 0)

    @property
    def place(self) -> Place:
        return self.priority, self.sequence


class Load(NamedTuple):
    """Queued jobs of one size, summed up."""

    step_work: int
    jobs: float
    steps: int


class Pace(NamedTuple):
    """In seconds for each unit of a step's work. Time is not linear in work, so each class has its own."""

    work_class: int
    step_rate: float
    other_rate: float | None
    """For all of a job but its steps."""


def work_class(step_work: int) -> int:
    return round(2 * math.log2(max(1, step_work)))


# These run for every submit and poll, and building a statement costs more than running it.
_OF_MODEL = jobs.c.model == sa.bindparam("model")
_PLACE = (jobs.c.priority, jobs.c.sequence)
_IN_RANGE = jobs.c.priority.between(sa.bindparam("start") + 1, sa.bindparam("start") + (RANGE - 1))
_PRIORITY = sa.select(jobs.c.priority).where(_OF_MODEL, _IN_RANGE).limit(1)
_LEFT = (jobs.c.steps - jobs.c.steps_done).label("steps_left")
_WAITING = sa.select(*(_LEFT if name == "steps_left" else jobs.c[name] for name in Waiting._fields))
_IN_LINE = _WAITING.where(IS_IN_LINE, _OF_MODEL).order_by(*_PLACE)
FRONT_AND_OWN_LAST = sa.select(
    _PRIORITY.where(IS_IN_LINE).order_by(jobs.c.priority).scalar_subquery(),
    _PRIORITY.where(HAS_A_PLACE, jobs.c.owner == sa.bindparam("owner"))
    .order_by(jobs.c.priority.desc())
    .scalar_subquery(),
)
FIRST_IN_RANGE = (
    sa.select(jobs.c.id, jobs.c.overtakes_left)
    .where(IS_IN_LINE, _OF_MODEL, jobs.c.priority.between(sa.bindparam("start"), sa.bindparam("start") + (RANGE - 1)))
    .order_by(*_PLACE)
    .limit(1)
)
FRONT = sa.union_all(
    _WAITING.where(jobs.c.status == "in_progress", IS_RENDER, _OF_MODEL),
    _IN_LINE.limit(sa.bindparam("limit")).subquery().select(),
)
PACES = sa.select(*(paces.c[name] for name in Pace._fields)).where(paces.c.model == sa.bindparam("model"))


def _start_of(urgency: int) -> int:
    """The first place of its range, which is for lower jobs that have waited long enough."""
    return (len(PRIORITIES) - urgency) * RANGE


def new_place(transaction: sa.Connection, job: NewJob, *, at_the_front: bool = False) -> int:
    start = _start_of(job.urgency)
    others = {"model": job.model, "owner": job.owner, "start": start}
    front, own_last = transaction.execute(FRONT_AND_OWN_LAST, others).one()
    front = front or start + ROOM_AT_THE_FRONT
    # Of two jobs in one place, the older goes first.
    return int(max(start + 1, front - 1) if at_the_front else max(front, own_last or 0) + 1)


def count_overtake(store: Store, queues: Queues, started: Job) -> None:
    """The first job of each lower priority has been passed once more. After the last time, it goes next."""
    for urgency in range(started.urgency):
        for job_id, left in store.read(FIRST_IN_RANGE, model=started.model, start=_start_of(urgency)):
            update = jobs.update().filter_by(id=job_id, status="queued").values(overtakes_left=max(0, left - 1))
            with store.engine.begin() as transaction:
                if left > 1:
                    transaction.execute(update)
                elif transaction.execute(update.values(priority=_start_of(started.urgency))).rowcount:
                    queues.move(transaction, job_id, _start_of(started.urgency))


class Schedule(Store):
    def front(self, model: str, limit: int) -> list[Waiting]:
        """The running jobs and the first `limit` that are queued, in the order in which they run."""
        return sorted(map(Waiting._make, self.read(FRONT, model=model, limit=limit)), key=lambda job: job.place)

    def stretch(self, model: str, first: Place, last: Place) -> list[Waiting]:
        """The queued jobs from one place to another, both included."""
        stretch = _IN_LINE.where(sa.tuple_(*_PLACE) >= first, sa.tuple_(*_PLACE) <= last)
        return list(map(Waiting._make, self.read(stretch, model=model)))

    def loads_between(self, model: str, first: Place, last: Place) -> list[Load]:
        """Without the jobs at those two places."""
        sums = sa.select(jobs.c.step_work, sa.func.count(), sa.func.sum(jobs.c.steps)).group_by(jobs.c.step_work)
        between = sums.where(IS_IN_LINE, _OF_MODEL, sa.tuple_(*_PLACE) > first, sa.tuple_(*_PLACE) < last)
        return list(map(Load._make, self.read(between, model=model)))

    def paces(self, model: str) -> list[Pace]:
        return list(map(Pace._make, self.read(PACES, model=model)))

    def record_pace(self, model: str, step_work: int, step_seconds: float, other_seconds: float | None = None) -> None:
        key = {"model": model, "work_class": work_class(step_work)}
        rates = {"step_rate": step_seconds / step_work}
        if other_seconds is not None:
            rates["other_rate"] = other_seconds / step_work
        # Another worker may insert the same class at the same time, and its measure is as good.
        with suppress(sa.exc.IntegrityError):
            if not self.write(paces.update().filter_by(**key).values(rates)):
                self.write(paces.insert().values(key | rates))
