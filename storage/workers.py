"""The heartbeats of workers, and of the reasoners that gateways serve. Every call blocks."""

from contextlib import suppress

import sqlalchemy as sa

from storage.clock import NOW
from storage.tables import workers

FORGOTTEN_SECONDS = 24 * 3600
REASONER = "reasoner:"


class WorkerStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def beat(self, worker_id: str, model: str) -> None:
        with self._engine.begin() as transaction:
            if not transaction.execute(workers.update().filter_by(id=worker_id).values(seen_at=NOW)).rowcount:
                transaction.execute(workers.delete().where(workers.c.seen_at < NOW - FORGOTTEN_SECONDS))
                transaction.execute(workers.insert().values(id=worker_id, model=model, seen_at=NOW))

    def leave(self, worker_id: str) -> None:
        with self._engine.begin() as transaction:
            transaction.execute(workers.delete().filter_by(id=worker_id))

    def alive(self, seconds: float) -> dict[str, str]:
        """The model of each worker that was seen this lately."""
        return {name: model for name, model in self._seen(seconds).items() if not name.startswith(REASONER)}

    def serve_reasoner(self, model: str) -> None:
        with suppress(sa.exc.IntegrityError):  # Another gateway has just said the same.
            self.beat(REASONER + model, model)

    def reasoners(self, seconds: float) -> set[str]:
        return {model for name, model in self._seen(seconds).items() if name.startswith(REASONER)}

    def _seen(self, seconds: float) -> dict[str, str]:
        query = sa.select(workers.c.id, workers.c.model).where(workers.c.seen_at > NOW - seconds)
        with self._engine.connect() as connection:
            return {row.id: row.model for row in connection.execute(query)}
