"""The order in which a model's jobs run, and how fast they have run.

The queue moves in rounds, in which each owner has one job, so that a backlog holds up only its own owner.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from storage.records import NewJob, Status
from storage.tables import CAN_BE_OVERTAKEN, HAS_A_PLACE, IS_IN_LINE, IS_RENDER, Store, jobs, paces

# So many images may go ahead of each video, which bounds its wait.
OVERTAKES = 8
ROUND = 16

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

    @property
    def place(self) -> Place:
        return self.priority, self.sequence


class Load(NamedTuple):
    """Queued jobs of one size, summed up."""

    step_work: int
    jobs: int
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
_PRIORITY = sa.select(jobs.c.priority).where(_OF_MODEL, jobs.c.id != sa.bindparam("but")).limit(1)
_WAITING = sa.select(
    jobs.c.id, jobs.c.status, jobs.c.steps - jobs.c.steps_done, jobs.c.step_work, jobs.c.stage, *_PLACE
)
_IN_LINE = _WAITING.where(IS_IN_LINE, _OF_MODEL).order_by(*_PLACE)
FRONT_AND_OWN_LAST = sa.select(
    _PRIORITY.where(IS_IN_LINE).order_by(jobs.c.priority).scalar_subquery(),
    _PRIORITY.where(HAS_A_PLACE, jobs.c.owner == sa.bindparam("owner"))
    .order_by(jobs.c.priority.desc())
    .scalar_subquery(),
)
FRONT = sa.union_all(
    _WAITING.where(jobs.c.status == "in_progress", IS_RENDER, _OF_MODEL),
    _IN_LINE.limit(sa.bindparam("limit")).subquery().select(),
)
PACES = sa.select(*(paces.c[name] for name in Pace._fields)).where(paces.c.model == sa.bindparam("model"))


def take_place(transaction: sa.Connection, new: NewJob) -> int:
    """The priority of the job that was just inserted."""
    others = {"model": new.model, "but": new.id, "owner": new.owner}
    front, own_last = transaction.execute(FRONT_AND_OWN_LAST, others).one()
    priority: int = (math.ceil(max(front or 0, own_last or 0) / ROUND) + 1) * ROUND
    if new.kind == "image":
        can_wait = (CAN_BE_OVERTAKEN, jobs.c.model == new.model, jobs.c.priority <= priority)
        first = sa.select(jobs.c.sequence).where(*can_wait).order_by(*_PLACE).limit(1)
        overtake = jobs.update().where(jobs.c.sequence == transaction.scalar(first), *can_wait)
        overtake = overtake.values(overtakes_left=jobs.c.overtakes_left - 1)
        if video := transaction.execute(overtake.returning(jobs.c.priority, jobs.c.overtakes_left)).one_or_none():
            priority = video.priority - video.overtakes_left - 1
    place = {"priority": priority, "overtakes_left": OVERTAKES if new.kind == "video" else 0}
    transaction.execute(jobs.update().where(jobs.c.id == new.id).values(place))
    return priority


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
