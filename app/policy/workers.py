"""Finds a model's workers, and gives each call to the one that is likely to answer first."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from app.core.errors import ApiError, not_ready
from app.core.outages import suppress_outages
from app.link.calls import BROKEN, SECRET_NAME, CallConnection
from app.link.messages import Answer, Call
from storage.stores import Stores

logger = logging.getLogger(__name__)

# While calls come, the database is asked this often for workers that have joined or left.
LOOK_UP_SECONDS = 10


@dataclass
class _Worker:
    address: str
    calls: int = 0
    is_rendering: bool = False
    """When it last answered."""
    is_unreachable: bool = False
    idle: list[CallConnection] = field(default_factory=list)


class Workers:
    """Of one model."""

    def __init__(self, model: str, stores: Stores, timeout: float) -> None:
        self._model, self._stores, self._timeout = model, stores, timeout
        self._known: dict[str, _Worker] = {}
        self._secret = ""
        self._looked_at = 0.0
        self._looking: asyncio.Task[None] | None = None

    async def call(self, call: Call) -> Answer:
        """A call that a worker may have begun is not sent again, since its observation is old by then."""
        worker, connection = await self._connect()
        try:
            answer = await connection.call(call)
        except BaseException as error:
            connection.close()
            if isinstance(error, BROKEN):
                worker.is_unreachable = True
                message = "The worker died or fell silent during this call. Send a new observation."
                raise ApiError(503, "worker_lost", message, headers={"Retry-After": "1"}) from error
            raise
        finally:
            worker.calls -= 1
        worker.is_rendering = answer.is_rendering
        worker.idle.append(connection)
        return answer

    async def _connect(self) -> tuple[_Worker, CallConnection]:
        if self._known and time.monotonic() - self._looked_at > LOOK_UP_SECONDS:
            self._looked_at, self._looking = time.monotonic(), asyncio.create_task(self._look_up_in_passing())
        if found := await self._reach_one():
            return found
        await self._look_up()
        if found := await self._reach_one():
            return found
        if self._stores.locations.database_url and any(address.startswith("/") for address in self._known):
            message = (
                f"This gateway cannot reach the workers of {self._model}. A robot's calls need a direct connection: "
                "start each worker with --call-host, set to an address of its host that the gateways can reach."
            )
            raise ApiError(503, "worker_unreachable", message)
        raise not_ready(f"{self._model} has no worker that answers. Try again once /v1/health/ready answers 200.")

    async def _reach_one(self) -> tuple[_Worker, CallConnection] | None:
        """Ties go to the same worker, which then has the prompt in its cache."""
        while reachable := [worker for worker in self._known.values() if not worker.is_unreachable]:
            worker = min(reachable, key=lambda worker: (worker.calls, worker.is_rendering))
            worker.calls += 1
            while worker.idle:
                if (connection := worker.idle.pop()).is_open:
                    return worker, connection
                connection.close()
            try:
                return worker, await CallConnection.to(worker.address, self._secret)
            except BaseException as error:
                worker.calls -= 1
                if not isinstance(error, BROKEN):
                    raise
                logger.debug("The worker at %s cannot be reached: %r", worker.address, error)
                worker.is_unreachable = True
        return None

    async def _look_up(self) -> None:
        self._secret = self._secret or await asyncio.to_thread(self._stores.facts.secret, SECRET_NAME)
        addresses = await asyncio.to_thread(self._stores.queues.call_addresses, self._model, self._timeout)
        for address in self._known.keys() - addresses:
            for connection in self._known.pop(address).idle:
                connection.close()
        for address in addresses:
            self._known.setdefault(address, _Worker(address)).is_unreachable = False
        self._looked_at = time.monotonic()

    async def _look_up_in_passing(self) -> None:
        """A robot goes on while the database is away."""
        with suppress_outages():
            await self._look_up()
