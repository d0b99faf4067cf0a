"""Runs a worker as a child process.

The two talk over a socket pair. The gateway sends a WorkerSpec and the worker answers with a WorkerReport,
one JSON line each. The socket closing tells the worker to stop, so it also stops when the gateway is killed.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from engines.errors import OutOfMemory, StartFailed
from engines.generator.interface import GeneratorSpec

STOP_SECONDS = 15


class WorkerSpec(BaseModel):
    model: str
    generator: GeneratorSpec
    data_dir: Path
    replica: int
    replicas: int


class WorkerReport(BaseModel):
    error: str | None = None
    is_out_of_memory: bool = False


class WorkerProcess:
    def __init__(self, module: str, gpus: str | None) -> None:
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
        worker = cls(module, gpus)
        try:
            await worker._handshake(spec)
        except BaseException:
            await asyncio.to_thread(worker.shutdown)
            raise
        return worker

    def is_alive(self) -> bool:
        return self._process.poll() is None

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
            while not line.endswith(b"\n") and (received := await loop.sock_recv(self._socket, 4096)):
                line += received
        if not line.endswith(b"\n"):
            raise StartFailed("its process ended while loading. If the log above has no cause, check free memory.")
        report = WorkerReport.model_validate_json(line)
        if report.error:
            raise (OutOfMemory if report.is_out_of_memory else StartFailed)(report.error)
