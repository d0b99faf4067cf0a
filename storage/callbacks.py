"""The webhooks that are still to be delivered. Every call blocks."""

import time
from typing import Any

import sqlalchemy as sa

from storage.records import Job
from storage.tables import jobs

NEXT_DUE = sa.select(sa.func.min(jobs.c.callback_due_at)).where(jobs.c.callback_due_at.is_not(None))


class CallbackStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def next_due(self) -> float | None:
        with self._engine.connect() as connection:
            due_at: float | None = connection.scalar(NEXT_DUE)
        return due_at

    def claim(self, limit: int, seconds: float) -> list[Job]:
        """Those that are due. Unless they are settled, they fall due again after `seconds`."""
        now = time.time()
        with self._engine.begin() as transaction:
            is_due = jobs.c.callback_due_at <= now
            ids = transaction.scalars(
                sa.select(jobs.c.id).where(is_due).order_by(jobs.c.callback_due_at).limit(limit)
            ).all()
            claim = jobs.update().where(jobs.c.id.in_(ids), is_due).values(callback_due_at=now + seconds)
            return [Job.of(row) for row in transaction.execute(claim.returning(jobs)).all()]

    def settle(self, job_id: str, state: dict[str, Any], due_at: float | None) -> None:
        with self._engine.begin() as transaction:
            transaction.execute(jobs.update().where(jobs.c.id == job_id).values(callback=state, callback_due_at=due_at))
