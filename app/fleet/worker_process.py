"""Runs a worker as a child process.

The two talk over a socket pair. The gateway sends a WorkerSpec and the worker answers with a WorkerReport,
one JSON line each, and then with a pulse of bytes. SIGTERM tells the worker to stop after its job. The socket closing
tells it to stop at once, so it also stops when the gateway is killed.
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

from app.core.logs import terminal_descriptors
from app.schemas.link import STOP_SECONDS, WorkerReport, WorkerSpec
from engines.base.errors import DiedLoading, OutOfMemory, StartFailed

logger = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(self, module: str, spec: WorkerSpec, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._heard_at = time.monotonic()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(theirs.fileno())],
                pass_fds=[theirs.fileno(), *terminal_descriptors()],
                stdin=subprocess.DEVNULL,
                env=environment,
                # Ctrl-C is the gateway's to handle, and the group lets us end the engine's children too.
                start_new_session=True,
            )

    @classmethod
    async def start(cls, module: str, spec: WorkerSpec, environment: Mapping[str, str]) -> "WorkerProcess":
        worker = cls(module, spec, environment)
        try:
            await worker._handshake(spec)
        except BaseException:
            await asyncio.to_thread(worker.shutdown)
            raise
        return worker

    @property
    def is_responsive(self) -> bool:
        return self._silent_seconds() <= self._spec.worker_timeout

    def is_alive(self) -> bool:
        """One that is frozen whole cannot time its own render out."""
        longest = max(self._spec.render_timeout, self._spec.worker_timeout)
        if self._silent_seconds() > longest and self._process.poll() is None:
            logger.error("A worker for %s has been frozen for %g s, and is replaced", self._spec.model, longest)
            self._process.kill()
            return False
        return self._process.poll() is None

    def _silent_seconds(self) -> float:
        with suppress(OSError):
            if self._socket.recv(65536):
                self._heard_at = time.monotonic()
        return time.monotonic() - self._heard_at

    def drain(self) -> None:
        self._process.terminate()

    def shutdown(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    async def _handshake(self, spec: WorkerSpec) -> None:
        loop = asyncio.get_running_loop()
        self._socket.setblocking(False)
        line = b""
        with suppress(ConnectionError):
            await loop.sock_sendall(self._socket, spec.model_dump_json().encode() + b"\n")
            while b"\n" not in line and (received := await loop.sock_recv(self._socket, 4096)):
                line += received
        self._heard_at = time.monotonic()
        if b"\n" not in line:
            await asyncio.to_thread(self.shutdown)
            status = self._process.returncode
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            hint = " The system does that when the host's memory runs out." * (status == -signal.SIGKILL)
            raise DiedLoading(f"its process {how} while loading.{hint}")
        report = WorkerReport.model_validate_json(line.partition(b"\n")[0])
        if report.error:
            raise (OutOfMemory if report.is_out_of_memory else StartFailed)(report.error)
