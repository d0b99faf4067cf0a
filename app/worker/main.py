"""The worker process: loads one generator and renders its queue until the gateway hangs up."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from app.core.logs import configure_logging
from app.core.outages import retry_outages
from app.schemas.link import STOP_SECONDS, WorkerReport, WorkerSpec
from app.worker.heartbeat import Heartbeat
from app.worker.runner import JobRunner
from engines.base.errors import OutOfMemory
from engines.base.processes import claim_child_processes, freeze_heap, reserve_rendezvous_port
from engines.generator.interface import Generator, GeneratorSpec
from storage import queue
from storage.stores import Stores

logger = logging.getLogger("app.worker.main")

HEALTH_CHECK_SECONDS = 0.25


def main(load_generator: Callable[[GeneratorSpec], Generator]) -> NoReturn:
    configure_logging()
    claim_child_processes()
    gateway = socket.socket(fileno=int(sys.argv[1]))
    gateway.set_inheritable(False)
    spec = WorkerSpec.model_validate_json(gateway.makefile().readline())
    serving, drain, stop = threading.Event(), threading.Event(), threading.Event()
    threading.Thread(target=_watch_gateway, args=(gateway, serving, stop), daemon=True).start()
    try:
        with reserve_rendezvous_port(spec.generator.arguments.get("master_port")):
            generator = load_generator(spec.generator)
            freeze_heap()
            serving.set()
            # A service manager signals every process at once, and that is no crash.
            signal.signal(signal.SIGTERM, lambda *_: drain.set())
            asyncio.run(_serve(spec, generator, gateway, drain, stop))
            generator.shutdown()
    except Exception as error:
        traceback.print_exc()  # Among the engine's own output.
        cause = str(error) or type(error).__name__
        if serving.is_set():
            logger.error("The worker for %s is stopping on an error: %s", spec.model, cause)
        _report(gateway, WorkerReport(error=cause, is_out_of_memory=isinstance(error, OutOfMemory)))
    _exit()


async def _serve(
    spec: WorkerSpec, generator: Generator, gateway: socket.socket, drain: threading.Event, stop: threading.Event
) -> None:
    stores = Stores(spec.locations)
    runner = JobRunner(generator, spec, stores)
    heartbeat = Heartbeat(stores, spec.worker_id, spec.model, spec.worker_timeout, runner.holds)
    loop = asyncio.get_running_loop()
    handed_over: asyncio.Queue[tuple[str, threading.Event]] = asyncio.Queue()

    def handle(job_id: str) -> None:
        # Returning tells the queue that the render is over. If this process ends first, the next one gets it.
        over = threading.Event()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(handed_over.put_nowait, (job_id, over))
        over.wait()

    async def run_jobs() -> None:
        while True:
            job_id, over = await handed_over.get()
            if drain.is_set():
                return await runner.close(None)
            await runner.run(job_id)
            over.set()

    await retry_outages(partial(asyncio.to_thread, heartbeat.beat))
    has_work = partial(stores.recall.blocking, stores.jobs.any_queued, spec.model)
    await asyncio.to_thread(queue.consume, stores.engine, spec.model, handle, spec.worker_id, has_work)
    heartbeat.start()
    _report(gateway, WorkerReport())
    work = asyncio.create_task(run_jobs())
    while not (stop.is_set() or work.done()) and (runner.busy or (not drain.is_set() and await generator.is_alive())):
        await asyncio.wait([work], timeout=HEALTH_CHECK_SECONDS)
        with suppress(OSError):
            gateway.send(b".", socket.MSG_DONTWAIT)
        if runner.is_hung:
            drain.set()
            await runner.give_up()
            _exit()
    work.cancel()
    try:
        with suppress(asyncio.CancelledError):
            await work
    finally:
        await runner.close(STOP_SECONDS / 2)
        heartbeat.leave()


def _report(gateway: socket.socket, report: WorkerReport) -> None:
    with suppress(OSError):
        gateway.sendall(report.model_dump_json().encode() + b"\n")


def _watch_gateway(gateway: socket.socket, serving: threading.Event, stop: threading.Event) -> None:
    with suppress(OSError):
        gateway.recv(1)
    stop.set()
    threading.Timer(STOP_SECONDS if serving.is_set() else 0, _exit).start()


def _exit() -> NoReturn:
    """The queue's and the engine's threads never end by themselves."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _load_omni(spec: GeneratorSpec) -> Generator:
    from engines.generator.omni.engine import OmniGenerator

    return OmniGenerator(spec)


if __name__ == "__main__":
    main(_load_omni)
