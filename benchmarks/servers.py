"""Starts the servers of each side, and finds those that an earlier run kept."""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from app.planning.catalog import Role
from benchmarks.figures import Side
from benchmarks.launches import ENVIRONMENT, VIDEOS, Launches
from benchmarks.options import FOLDER
from benchmarks.processes import Launch, Server

KEPT = FOLDER / "kept"


@dataclass(frozen=True)
class Contender:
    """The gateway is one server in both roles."""

    side: Side
    servers: dict[Role, Server]


@contextmanager
def scratch() -> Iterator[Path]:
    """Not in the system's temporary folder, which may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=FOLDER) as folder:
        yield Path(folder)


@contextmanager
def running(launch: Launch) -> Iterator[Server]:
    server = Server.start(launch)
    try:
        server.wait()
        yield server
    finally:
        server.stop()


@contextmanager
def contenders(launches: Launches, sides: Sequence[Side], roles: Collection[Role]) -> Iterator[list[Contender]]:
    VIDEOS.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        started: list[Server] = []

        def start(launch: Launch, *, may_keep: bool) -> Server:
            server = _kept(launch) if may_keep else None
            if server is None:
                server = Server.start(launch)
                if may_keep and launches.options.keep:
                    KEPT.mkdir(exist_ok=True)
                    server.save(KEPT / f"{launch.name}.json")
                else:
                    stack.callback(server.stop)
            if launches.on_gpu:
                server.wait()  # vLLM would charge another engine's allocations to its own profile run.
            started.append(server)
            return server

        found = []
        for side in sides:
            if side == "stock":
                servers = {role: start(launches.stock(role, roles), may_keep=True) for role in roles}
            else:
                launch = launches.gateway(roles, stack.enter_context(scratch()))
                servers = dict.fromkeys(roles, start(launch, may_keep=False))
            found.append(Contender(side, servers))
        for server in started:
            server.wait()
        yield found


def stop_kept() -> None:
    for record in KEPT.glob("*.json"):
        Server.load(record).stop()
        record.unlink()
    shutil.rmtree(ENVIRONMENT["VLLM_OMNI_SERVER_STORAGE__PATH"], ignore_errors=True)


def _kept(launch: Launch) -> Server | None:
    """One with other settings is stopped."""
    record = KEPT / f"{launch.name}.json"
    if not record.exists():
        return None
    server = Server.load(record)
    if server.is_alive and server.launch == launch:
        return server
    server.stop()
    record.unlink()
    return None
