"""Which executors are alive, and the queues that each takes from."""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from storage.queue import RENDER_QUEUE
from storage.tables import IS_ALIVE, NOW, Store, heartbeats

FORGOTTEN_SECONDS = 30 * 24 * 3600


class Heartbeats(Store):
    def beat(self, executor_id: str, queues: Collection[str]) -> None:
        if not self.write(heartbeats.update().filter_by(executor=executor_id).values(seen_at=NOW)):
            self.write(heartbeats.delete().where(heartbeats.c.seen_at < NOW - FORGOTTEN_SECONDS))
            first = {"executor": executor_id, "seen_at": NOW, "has_left": False}
            self.write(heartbeats.insert().values([first | {"queue": queue} for queue in queues]))

    def leave(self, id_prefix: str) -> None:
        """So that others need not wait for the timeout. The rows stay, to say when each queue was last served."""
        is_it = heartbeats.c.executor.startswith(id_prefix, autoescape=True)
        self.write(heartbeats.update().where(is_it, ~heartbeats.c.has_left).values(has_left=True))

    def workers(self, timeout: float) -> Counter[str]:
        """How many of each model's workers are alive."""
        alive = self.read(sa.select(heartbeats.c.queue).where(IS_ALIVE), timeout=timeout)
        return Counter(queue.removeprefix(RENDER_QUEUE) for (queue,) in alive if queue.startswith(RENDER_QUEUE))
