"""Where a new job stands in its model's queue. Lower priorities run first.

The queue moves in rounds, in which each owner has one job, so that a backlog holds up only its own owner.
"""

import sqlalchemy as sa

from storage.records import NewJob
from storage.tables import IS_RENDER, jobs

# So many images may go ahead of each video, which bounds its wait.
OVERTAKES = 8
ROUND = 16


def take_place(transaction: sa.Connection, new: NewJob) -> int:
    """The priority of the job that was just inserted."""
    others = (jobs.c.status.in_(["queued", "in_progress"]), IS_RENDER, jobs.c.model == new.model, jobs.c.id != new.id)
    is_queued = jobs.c.status == "queued"
    front, own_last = transaction.execute(
        sa.select(
            sa.func.min(jobs.c.priority).filter(is_queued),
            sa.func.max(jobs.c.priority).filter(jobs.c.owner == new.owner),
        ).where(*others)
    ).one()
    priority: int = (-(-max(front or 0, own_last or 0) // ROUND) + 1) * ROUND
    if new.kind == "image":
        can_wait = (*others, is_queued, jobs.c.overtakes_left > 0, jobs.c.priority <= priority)
        first = sa.select(jobs.c.sequence).where(*can_wait).order_by(jobs.c.priority, jobs.c.sequence).limit(1)
        overtake = jobs.update().where(jobs.c.sequence == transaction.scalar(first), *can_wait)
        overtake = overtake.values(overtakes_left=jobs.c.overtakes_left - 1)
        if video := transaction.execute(overtake.returning(jobs.c.priority, jobs.c.overtakes_left)).one_or_none():
            priority = video.priority - video.overtakes_left - 1
    place = {"priority": priority, "overtakes_left": OVERTAKES if new.kind == "video" else 0}
    transaction.execute(jobs.update().where(jobs.c.id == new.id).values(place))
    return priority
