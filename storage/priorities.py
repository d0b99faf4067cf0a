"""Where a new job stands in its model's queue. Lower priorities run first."""

import sqlalchemy as sa

from storage.records import Kind
from storage.tables import jobs

# So many images may go ahead of each video, which bounds its wait.
OVERTAKES = 8
SPACING = 16


def take_place(transaction: sa.Connection, sequence: int, kind: Kind, model: str) -> int:
    """The priority of the job that was just inserted. No two are alike, since DBOS breaks ties by the second."""
    priority = sequence * SPACING
    if kind == "image":
        can_wait = (jobs.c.status == "queued", jobs.c.model == model, jobs.c.overtakes_left > 0)
        first = sa.select(sa.func.min(jobs.c.sequence)).where(*can_wait).scalar_subquery()
        overtake = jobs.update().where(jobs.c.sequence == first, *can_wait)
        overtake = overtake.values(overtakes_left=jobs.c.overtakes_left - 1)
        if video := transaction.execute(overtake.returning(jobs.c.priority, jobs.c.overtakes_left)).one_or_none():
            priority = video.priority - video.overtakes_left - 1
    place = {"priority": priority, "overtakes_left": OVERTAKES if kind == "video" else 0}
    transaction.execute(jobs.update().where(jobs.c.sequence == sequence).values(place))
    return priority
