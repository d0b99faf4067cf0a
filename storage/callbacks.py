"""The webhooks that are still to be delivered. Every call blocks."""

import time
from typing import Any

import sqlalchemy as sa

from storage.records import Job
from storage.tables import jobs

ANY_DUE = sa.select(sa.exists().where(jobs.c.callback_due_at <= sa.bindparam("now")))


class CallbackStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def claim(self, limit: int, seconds: float) -> list[Job]:
        """Those that are due. Unless they are settled, they fall due again after `seconds`."""
        now = time.time()
        with self._engine.begin() as transaction:
            # Read first, so that an idle server takes no write lock.
            if not transaction.scalar(ANY_DUE, {"now": now}):
                return []
            is_due = jobs.c.callback_due_at <= now
            ids = transaction.scalars(
                sa.select(jobs.c.id).where(is_due).order_by(jobs.c.callback_due_at).limit(limit)
            ).all()
            claim = jobs.update().where(jobs.c.id.in_(ids), is_due).values(callback_due_at=now + seconds)
            return [Job.of(row) for row in transaction.execute(claim.returning(jobs)).all()]

    def settle(self, job_id: str, state: dict[str, Any], due_at: float | None) -> None:
        with self._engine.begin() as transaction:
            transaction.execute(jobs.update().where(jobs.c.id == job_id).values(callback=state, callback_due_at=due_at))
