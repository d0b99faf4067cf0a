"""The worker process: loads one generator and renders its queue until the gateway hangs up."""

import asyncio
import logging
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NoReturn

from app.core.logs import configure_logging
from app.core.outages import retry_in_thread
from app.core.tasks import in_background
from app.link.calls import SECRET_NAME, listen_for_calls
from app.link.messages import STOP_SECONDS, Load, Message, Reply, Request, encode
from app.link.transport import Connection, link_to
from app.worker.calls import CallRunner, Turns
from app.worker.runner import JobRunner
from engines.base.errors import OutOfMemory
from engines.base.processes import claim_child_processes, freeze_heap, reserve_rendezvous_port
from engines.generator.channel import channel_folder
from engines.generator.interface import Generator, GeneratorSpec
from storage.data_dir import keep_scratch
from storage.stores import Stores

logger = logging.getLogger("app.worker.main")

HEALTH_CHECK_SECONDS = 0.25


def main(load_generator: Callable[[GeneratorSpec], Generator]) -> NoReturn:
    configure_logging()
    claim_child_processes()
    gateway = socket.socket(fileno=int(sys.argv[1]))
    gateway.set_inheritable(False)
    # Loading blocks, so the first request is read before there is an event loop.
    request = Request.model_validate_json(gateway.makefile().readline())
    spec = request.body
    assert isinstance(spec, Load)
    serving, stop = threading.Event(), threading.Event()
    threading.Thread(target=_watch_gateway, args=(gateway, serving, stop), daemon=True).start()
    try:
        with reserve_rendezvous_port(spec.generator.arguments.get("master_port")):
            generator = load_generator(spec.generator)
            freeze_heap()
            serving.set()
            asyncio.run(_serve(spec, generator, gateway, Reply(id=request.id), stop))
            generator.shutdown()
    except Exception as error:
        traceback.print_exc()  # Among the engine's own output.
        cause = str(error) or type(error).__name__
        if serving.is_set():
            logger.error("The worker for %s is stopping on an error: %s", spec.model, cause)
        with suppress(OSError):
            gateway.sendall(encode(Reply(id=request.id, error=cause, is_out_of_memory=isinstance(error, OutOfMemory))))
    _exit()


async def _serve(spec: Load, generator: Generator, gateway: socket.socket, ready: Reply, stop: threading.Event) -> None:
    stores = Stores(spec.locations)
    link = link_to(stores, is_gateway=False)
    runner = JobRunner(generator, spec, stores, link, turns := Turns())
    executor = runner.executor
    # A service manager signals every process at once, and that is no crash.
    loop = asyncio.get_running_loop()
    signal.signal(signal.SIGTERM, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(runner.drain))
    connection = Connection(*await asyncio.open_unix_connection(sock=gateway.dup()))

    def answer_ping(message: Message) -> None:
        if isinstance(message, Request):
            connection.send(Reply(id=message.id))

    async with AsyncExitStack() as stack:
        stack.enter_context(keep_scratch(spec.locations.scratch))
        await stack.enter_async_context(in_background(link.run(), connection.receive(answer_ping)))
        folder = stack.enter_context(channel_folder(spec.locations.scratch))
        calls = CallRunner(generator, spec.generator, turns, folder)
        secret = await retry_in_thread(stores.facts.secret, SECRET_NAME)
        listener, address = await listen_for_calls(spec.call_host, spec.call_port, Path(folder), secret, calls.answer)
        stack.callback(listener.close)
        await executor.start(address)
        connection.send(ready)
        while not (stop.is_set() or runner.failure):
            if await runner.fail_if_hung():
                _exit()
            if calls.last_event_at and time.time() - calls.last_event_at > spec.render_timeout:
                logger.error("A robot's call has hung")
                _exit()
            if not executor.running and (executor.is_draining or not await generator.is_alive()):
                break
            await asyncio.sleep(HEALTH_CHECK_SECONDS)
        await runner.stop(STOP_SECONDS / 2)
    if runner.failure:
        raise runner.failure


def _watch_gateway(gateway: socket.socket, serving: threading.Event, stop: threading.Event) -> None:
    """In a thread, so that a hang-up ends even a worker that is loading or stuck."""
    hang_up = select.poll()
    hang_up.register(gateway, select.POLLRDHUP)
    hang_up.poll()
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
