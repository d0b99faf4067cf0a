"""Messages, progress bars and Ctrl-C."""

import asyncio
import signal
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.client.gateway import Json, RequestFailed
from engines.base.errors import StartFailed

Result = TypeVar("Result")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def progress_bars() -> Progress:
    """Each task needs a `detail`. A log file gets no bars."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


def bar_of(job: Json) -> Json:
    """The arguments of `Progress.update` for a video job."""
    place = f", number {job['queue_position']}" if job["queue_position"] else ""
    left = f", about {job['eta_seconds']:.0f} s left" if job["eta_seconds"] else ""
    return {"total": 100, "completed": job["progress"], "detail": f"{job['stage']}{place}{left}"}


def run_command(work: Coroutine[Any, Any, Result]) -> Result:
    """Ctrl-C or SIGTERM cancels `work`, and a second one cancels its clean-up."""
    received: list[int] = []

    async def watched() -> Result:
        task = asyncio.ensure_future(work)

        def interrupt(number: int) -> None:
            received.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
        return await task

    try:
        return asyncio.run(watched())
    except asyncio.CancelledError:
        sys.exit(128 + received[0])
    except RequestFailed as error:
        hint = " Set --api-key or COSMOS_GATEWAY_API_KEY." * (error.status == 401)
        raise StartFailed(f"{error}{hint}") from error
    except OSError as error:
        raise StartFailed(explain(error)) from error


def explain(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
