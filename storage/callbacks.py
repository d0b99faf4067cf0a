"""The webhooks that are still to be delivered. Every call blocks."""

from typing import Any

import sqlalchemy as sa

from storage.clock import NOW
from storage.records import Job
from storage.tables import jobs

NEXT_DUE = sa.select(sa.func.min(jobs.c.callback_due_at)).where(jobs.c.callback_due_at.is_not(None))
IS_DUE = jobs.c.callback_due_at <= NOW
DUE = sa.select(jobs.c.id).where(IS_DUE).order_by(jobs.c.callback_due_at).limit(sa.bindparam("limit"))


class CallbackStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def any_pending(self) -> bool:
        with self._engine.connect() as connection:
            return connection.scalar(NEXT_DUE) is not None

    def claim(self, limit: int, seconds: float) -> list[Job]:
        """Those that are due. Unless they are settled, they fall due again after `seconds`."""
        with self._engine.begin() as transaction:
            # Read first, so that it takes no write lock until one is due.
            if not (ids := transaction.scalars(DUE, {"limit": limit}).all()):
                return []
            claim = jobs.update().where(jobs.c.id.in_(ids), IS_DUE).values(callback_due_at=NOW + seconds)
            return [Job.of(row) for row in transaction.execute(claim.returning(jobs)).all()]

    def seconds_since_end(self, job: Job) -> float:
        with self._engine.connect() as connection:
            return float(connection.execute(sa.select(NOW)).scalar_one()) - (job.finished_at or 0)

    def settle(self, job_id: str, state: dict[str, Any], pause: float | None) -> None:
        """With a `pause`, it falls due again."""
        due_at = None if pause is None else NOW + pause
        with self._engine.begin() as transaction:
            transaction.execute(jobs.update().where(jobs.c.id == job_id).values(callback=state, callback_due_at=due_at))
