"""A server in a process group of its own, on a free loopback port."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from benchmarks.options import FOLDER

# Real weights may have to be downloaded first.
TIMEOUT = 3600
LOGS = FOLDER / "logs"


@dataclass(frozen=True)
class Launch:
    name: str
    command: list[str]
    env: dict[str, str]
    ready_path: str = "/health"


@dataclass
class Server:
    launch: Launch
    url: str
    pid: int
    born: float

    @classmethod
    def start(cls, launch: Launch) -> "Server":
        with socket.create_server(("127.0.0.1", 0)) as held:
            port = held.getsockname()[1]
        LOGS.mkdir(parents=True, exist_ok=True)
        inherited = {name: value for name, value in os.environ.items() if "COSMOS_GATEWAY_" not in name}
        with (LOGS / f"{launch.name}.log").open("w") as log:
            process = subprocess.Popen(
                [*launch.command, "--host", "127.0.0.1", "--port", str(port)],
                cwd=LOGS,  # Away from any cosmos-gateway.toml.
                env=inherited | launch.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return cls(launch, f"http://127.0.0.1:{port}", process.pid, psutil.Process(process.pid).create_time())

    @classmethod
    def load(cls, record: Path) -> "Server":
        saved = json.loads(record.read_text())
        return cls(**saved | {"launch": Launch(**saved["launch"])})

    def save(self, record: Path) -> None:
        record.write_text(json.dumps(asdict(self)))

    @cached_property
    def http(self) -> httpx.Client:
        # Idle connections are dropped before a server's own five seconds are up.
        limits = httpx.Limits(max_connections=200, max_keepalive_connections=200, keepalive_expiry=2)
        return httpx.Client(base_url=self.url, timeout=TIMEOUT, limits=limits, trust_env=False)

    @property
    def is_alive(self) -> bool:
        """The time of birth tells it from a later process with the same id."""
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.born) < 2 and process.status() != psutil.STATUS_ZOMBIE
        return False

    def tree(self) -> list[psutil.Process]:
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def wait(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        while self.is_alive and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.http.get(self.launch.ready_path, timeout=30).is_success:
                    return
            time.sleep(0.3)
        raise RuntimeError(f"{self.launch.name} did not start. See {LOGS / self.launch.name}.log")

    @contextmanager
    def paused(self) -> Iterator[None]:
        tree = self.tree()
        try:
            _signal(tree, signal.SIGSTOP)
            yield
        finally:
            _signal(tree, signal.SIGCONT)

    def stop(self) -> None:
        if not self.is_alive:
            return
        tree = self.tree()
        tree[0].terminate()
        psutil.wait_procs(tree[:1], 30)
        _signal(tree, signal.SIGKILL)


def _signal(tree: list[psutil.Process], number: signal.Signals) -> None:
    for process in tree:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise RuntimeError(f"{response.url.path} answered {response.status_code}: {response.text[:300]}")
    return response
