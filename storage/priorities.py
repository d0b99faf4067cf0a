"""Where a new job stands in its model's queue. Lower priorities run first.

The queue moves in rounds, in which each owner has one job, so that a backlog holds up only its own owner.
"""

import sqlalchemy as sa

from storage.records import NewJob
from storage.tables import CAN_BE_OVERTAKEN, HAS_A_PLACE, IS_IN_LINE, jobs

# So many images may go ahead of each video, which bounds its wait.
OVERTAKES = 8
ROUND = 16

_OTHERS = (jobs.c.model == sa.bindparam("of_model"), jobs.c.id != sa.bindparam("but"))
_PRIORITIES = sa.select(jobs.c.priority).where(*_OTHERS).limit(1)
FRONT_AND_OWN_LAST = sa.select(
    _PRIORITIES.where(IS_IN_LINE).order_by(jobs.c.priority).scalar_subquery(),
    _PRIORITIES.where(HAS_A_PLACE, jobs.c.owner == sa.bindparam("owner"))
    .order_by(jobs.c.priority.desc())
    .scalar_subquery(),
)


def take_place(transaction: sa.Connection, new: NewJob) -> int:
    """The priority of the job that was just inserted."""
    others = {"of_model": new.model, "but": new.id}
    front, own_last = transaction.execute(FRONT_AND_OWN_LAST, others | {"owner": new.owner}).one()
    priority: int = (-(-max(front or 0, own_last or 0) // ROUND) + 1) * ROUND
    if new.kind == "image":
        can_wait = (CAN_BE_OVERTAKEN, jobs.c.model == new.model, jobs.c.priority <= priority)
        first = sa.select(jobs.c.sequence).where(*can_wait).order_by(jobs.c.priority, jobs.c.sequence).limit(1)
        overtake = jobs.update().where(jobs.c.sequence == transaction.scalar(first), *can_wait)
        overtake = overtake.values(overtakes_left=jobs.c.overtakes_left - 1)
        if video := transaction.execute(overtake.returning(jobs.c.priority, jobs.c.overtakes_left)).one_or_none():
            priority = video.priority - video.overtakes_left - 1
    place = {"priority": priority, "overtakes_left": OVERTAKES if new.kind == "video" else 0}
    transaction.execute(jobs.update().where(jobs.c.id == new.id).values(place))
    return priority
