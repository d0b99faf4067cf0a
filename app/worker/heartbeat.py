"""Says that this worker lives, and hands the jobs of dead ones back to the queue."""

import logging
import threading
import time
from collections.abc import Callable

from app.core.outages import suppress_outages
from storage import queue
from storage.stores import Stores

logger = logging.getLogger(__name__)

BEATS_IN_A_TIMEOUT = 8


class Heartbeat:
    def __init__(
        self, stores: Stores, worker_id: str, model: str, timeout: float, holds: Callable[[str], bool]
    ) -> None:
        self._holds = holds
        self._stores = stores
        self._id = worker_id
        self._model = model
        self._timeout = timeout
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def beat(self) -> None:
        self._stores.workers.beat(self._id, self._model)

    def start(self) -> None:
        """Once the queue is being consumed."""
        self._thread.start()

    def leave(self) -> None:
        """So that others need not wait for the timeout."""
        self._stopped.set()
        self._thread.join(2)
        with suppress_outages():
            self._stores.workers.leave(self._id)

    def _run(self) -> None:
        last_beat, trusted_from = time.monotonic(), 0.0
        while True:
            try:
                with suppress_outages():
                    self.beat()
                    now = time.monotonic()
                    if now - last_beat > self._timeout / 2:
                        # The database was away, so the others have missed their beats too.
                        trusted_from = now + self._timeout
                    last_beat = now
                    if now >= trusted_from:
                        self._recover()
            except Exception:
                logger.exception("The heartbeat failed")
            if self._stopped.wait(self._timeout / BEATS_IN_A_TIMEOUT):
                return

    def _recover(self) -> None:
        # In this order, since a worker beats before it takes a job.
        holders, undelivered = queue.holders(self._model), self._stores.jobs.undelivered(self._model)
        alive = self._stores.workers.alive(self._timeout).keys()
        if dead := holders - alive:
            logger.warning("Taking back the jobs of %s, which has no heartbeat", ", ".join(sorted(dead)))
            queue.recover(dead)
        for job in undelivered:
            # A worker that is restarted has the id of the one that died.
            if job.worker not in alive or (job.worker == self._id and not self._holds(job.id)):
                self._stores.jobs.deliver_again(job, self._id)
