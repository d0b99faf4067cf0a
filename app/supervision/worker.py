"""Runs a worker as a child process.

The two talk over a socket pair. The gateway sends a WorkerSpec and the worker answers with a WorkerReport,
one JSON line each, and then with a pulse of bytes. SIGTERM tells the worker to stop after its job. The socket closing
tells it to stop at once, so it also stops when the gateway is killed.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from pydantic import BaseModel

from engines.errors import DiedLoading, OutOfMemory, StartFailed
from engines.generator.interface import GeneratorSpec
from storage.stores import Locations

STOP_SECONDS = 15


class WorkerSpec(BaseModel):
    model: str
    generator: GeneratorSpec
    worker_id: str
    locations: Locations
    worker_timeout: float
    render_timeout: float


class WorkerReport(BaseModel):
    error: str | None = None
    is_out_of_memory: bool = False


class WorkerProcess:
    def __init__(self, module: str, gpus: str | None, silence_seconds: float) -> None:
        self._silence_seconds = silence_seconds
        self._heard_at = time.monotonic()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | ({"CUDA_VISIBLE_DEVICES": gpus} if gpus else {}),
                # Ctrl-C is the gateway's to handle, and the group lets us end the engine's children too.
                start_new_session=True,
            )

    @classmethod
    async def start(cls, module: str, spec: WorkerSpec, gpus: str | None) -> "WorkerProcess":
        worker = cls(module, gpus, spec.render_timeout + spec.worker_timeout)
        try:
            await worker._handshake(spec)
        except BaseException:
            await asyncio.to_thread(worker.shutdown)
            raise
        return worker

    def is_alive(self) -> bool:
        """One that is frozen whole cannot time its own render out."""
        with suppress(OSError):
            if self._socket.recv(65536):
                self._heard_at = time.monotonic()
        if time.monotonic() - self._heard_at > self._silence_seconds:
            self._process.kill()
        return self._process.poll() is None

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
            raise DiedLoading("its process ended while loading. If the log above has no cause, check free memory.")
        report = WorkerReport.model_validate_json(line.partition(b"\n")[0])
        if report.error:
            raise (OutOfMemory if report.is_out_of_memory else StartFailed)(report.error)
