"""Which executors are alive, and the queues that each takes from. Every call blocks."""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from storage.queue import RENDER_QUEUE
from storage.tables import NOW, heartbeats

FORGOTTEN_SECONDS = 30 * 24 * 3600


class Heartbeats:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def beat(self, executor_id: str, queues: Collection[str]) -> None:
        with self._engine.begin() as transaction:
            if not transaction.execute(
                heartbeats.update().filter_by(executor=executor_id).values(seen_at=NOW)
            ).rowcount:
                transaction.execute(heartbeats.delete().where(heartbeats.c.seen_at < NOW - FORGOTTEN_SECONDS))
                first = heartbeats.insert().values(executor=executor_id, seen_at=NOW, has_left=False)
                transaction.execute(first, [{"queue": queue} for queue in queues])

    def leave(self, id_prefix: str) -> None:
        """So that others need not wait for the timeout. The rows stay, to say when each queue was last served."""
        is_it = heartbeats.c.executor.startswith(id_prefix, autoescape=True)
        with self._engine.begin() as transaction:
            transaction.execute(heartbeats.update().where(is_it, ~heartbeats.c.has_left).values(has_left=True))

    def workers(self, timeout: float) -> Counter[str]:
        """How many of each model's workers are alive."""
        alive = sa.select(heartbeats.c.queue).where(heartbeats.c.seen_at > NOW - timeout, ~heartbeats.c.has_left)
        with self._engine.connect() as connection:
            queues = connection.scalars(alive.where(heartbeats.c.queue.startswith(RENDER_QUEUE)))
            return Counter(queue.removeprefix(RENDER_QUEUE) for queue in queues)
