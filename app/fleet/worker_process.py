"""Runs a worker as a child process.

The two talk over a socket pair: the gateway asks the worker to load, and then pings it. SIGTERM tells the worker to
pause its job and end. The socket closing tells it to stop at once, so it also stops when the gateway is killed.
"""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from app.core.logs import terminal_descriptors
from app.core.tasks import run_guarded
from app.link.messages import STOP_SECONDS, Load, Ping
from app.link.transport import Connection
from engines.base.errors import DiedLoading, OutOfMemory, StartFailed

logger = logging.getLogger(__name__)

MODULE = "app.worker.main"
PINGS_IN_A_TIMEOUT = 8


class WorkerProcess:
    def __init__(self, spec: Load, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._heard_at = time.monotonic()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", MODULE, str(theirs.fileno())],
                pass_fds=[theirs.fileno(), *terminal_descriptors()],
                stdin=subprocess.DEVNULL,
                env=environment,
                # Ctrl-C is the gateway's to handle, and the group lets us end the engine's children too.
                start_new_session=True,
            )

    @classmethod
    async def start(cls, spec: Load, environment: Mapping[str, str]) -> "WorkerProcess":
        worker = cls(spec, environment)
        try:
            await worker._load()
        except BaseException:
            await asyncio.to_thread(worker.shutdown)
            raise
        return worker

    @property
    def is_responsive(self) -> bool:
        return time.monotonic() - self._heard_at <= self._spec.worker_timeout

    def is_alive(self) -> bool:
        """One that is frozen whole cannot time its own render out."""
        longest = max(self._spec.render_timeout, self._spec.worker_timeout)
        if time.monotonic() - self._heard_at > longest and self._process.poll() is None:
            logger.error("A worker for %s has been frozen for %g s, and is replaced", self._spec.model, longest)
            self._process.kill()
            return False
        return self._process.poll() is None

    def drain(self) -> None:
        self._process.terminate()

    def shutdown(self) -> None:
        with suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    async def _load(self) -> None:
        connection = Connection(*await asyncio.open_unix_connection(sock=self._socket.dup()))
        loaded: asyncio.Future[Any] = asyncio.Future()

        async def talk() -> None:
            loaded.set_result(await connection.request(self._spec))
            while True:
                self._heard_at = time.monotonic()
                await asyncio.sleep(self._spec.worker_timeout / PINGS_IN_A_TIMEOUT)
                await connection.request(Ping())

        self._talking = asyncio.create_task(run_guarded(connection.receive(lambda _: None), talk()))
        await asyncio.wait([loaded, self._talking], return_when=asyncio.FIRST_COMPLETED)
        if not loaded.done():
            await asyncio.to_thread(self.shutdown)
            status = self._process.returncode
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            hint = " The system does that when the host's memory runs out." * (status == -signal.SIGKILL)
            raise DiedLoading(f"its process {how} while loading.{hint}")
        if (reply := loaded.result()).error:
            raise (OutOfMemory if reply.is_out_of_memory else StartFailed)(reply.error)
