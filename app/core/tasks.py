"""Ways to run work beside other work."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
CLEAN_UP_SECONDS = 10


async def run_guarded(guard: Coroutine[Any, Any, Result], work: Coroutine[Any, Any, Result]) -> Result:
    """Run `work`. If `guard` ends first, cancel the work, let it clean up, and end as the guard did."""
    working, guarding = asyncio.create_task(work), asyncio.create_task(guard)
    try:
        await asyncio.wait([working, guarding], return_when=asyncio.FIRST_COMPLETED)
        return (working if working.done() else guarding).result()
    finally:
        working.cancel()
        guarding.cancel()
        await asyncio.gather(working, guarding, return_exceptions=True)


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Runs the work until the block ends. A piece that fails is logged, and the rest go on."""

    async def logged(piece: Coroutine[Any, Any, object]) -> None:
        try:
            await piece
        except Exception:
            logger.exception("Work in the background has stopped")

    tasks = [asyncio.create_task(logged(piece)) for piece in work]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=CLEAN_UP_SECONDS)


async def uninterrupted(work: Coroutine[Any, Any, Result]) -> Result:
    """A cancellation waits for it, so that whoever clears up afterwards finds all that it has written."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


async def in_turns(items: Iterable[Item], at_once: int, work: Callable[[Item], Awaitable[None]]) -> None:
    """Takes the items as they are needed. The first error stops all."""
    waiting = iter(items)

    async def keep_working() -> None:
        for item in waiting:
            await work(item)

    workers = [asyncio.create_task(keep_working()) for _ in range(at_once)]
    try:
        for worker in asyncio.as_completed(workers):
            await worker
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


def keep_current_task_in(tasks: set[asyncio.Task[object]]) -> None:
    """Until it ends."""
    task = asyncio.current_task()
    assert task is not None
    tasks.add(task)
    task.add_done_callback(tasks.discard)


def in_daemon_thread(work: Callable[[], Result], name: str) -> asyncio.Future[Result]:
    """For work of many minutes, which Ctrl-C should not wait for as it would for a pool's."""
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return asyncio.wrap_future(outcome)
