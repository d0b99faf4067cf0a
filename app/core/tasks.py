import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

Result = TypeVar("Result")


async def run_guarded(guard: Coroutine[Any, Any, NoReturn], work: Coroutine[Any, Any, Result]) -> Result:
    """Run `work`. If `guard` raises first, cancel the work, let it clean up, and raise what the guard did."""
    working, guarding = asyncio.create_task(work), asyncio.create_task(guard)
    try:
        await asyncio.wait([working, guarding], return_when=asyncio.FIRST_COMPLETED)
        return (working if working.done() else guarding).result()
    finally:
        working.cancel()
        guarding.cancel()
        await asyncio.gather(working, guarding, return_exceptions=True)
