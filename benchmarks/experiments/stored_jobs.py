"""Submit, get and list, with few stored jobs and with many."""

import random
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.experiments import renders
from benchmarks.experiments.base import Standalone
from benchmarks.launches import gateway_without_engines
from benchmarks.processes import Server, checked
from benchmarks.servers import running, scratch
from storage.records import new_job_id
from storage.stores import Locations, Stores
from storage.tables import jobs

FEW, MANY = 100, 100_000
REPEATS = 15
PAGE = 20
# The first key also sees the jobs that have no owner, which makes its query a different one.
KEYS = ("first", "rare")
# Each names its key. Those without one go to a server that has none.
OPERATIONS = {
    "submit": None,
    "get": None,
    "list": None,
    "list of a common status": None,
    "list of a rare status": None,
    "list of a key with most jobs": "first",
    "list of a key with few jobs": "rare",
    "list of a key and a rare status": "first",
}


class StoredJobs(Standalone):
    def run(self) -> None:
        with scratch() as folder:
            ids: dict[int, list[str]] = {}
            for flags in ([word for key in KEYS for word in ("--api-key", key)], []):
                with ExitStack() as stack:
                    servers = {}
                    for count in (FEW, MANY):
                        launch = gateway_without_engines(f"gateway-{count}-jobs", folder / str(count), *flags)
                        servers[count] = stack.enter_context(running(launch))
                        ids[count] = ids.get(count) or _fill(servers[count], folder / str(count), count)
                    for operation in [name for name, key in OPERATIONS.items() if bool(key) == bool(flags)]:
                        self._measure(operation, servers, ids)

    def _measure(self, operation: str, servers: dict[int, Server], ids: dict[int, list[str]]) -> None:
        for _ in range(self.rounds):
            times = defaultdict(list)
            for _ in range(REPEATS):
                for count, server in servers.items():
                    times[count].append(_time(server, operation, random.choice(ids[count])))
            self.results.add("gateway", operation, median(times[MANY]))
            self.results.add("gateway", f"{operation}, {FEW} jobs", median(times[FEW]))


def _time(server: Server, operation: str, job_id: str) -> float:
    start = time.perf_counter()
    if operation == "submit":
        job_id = renders.submit(server, renders.VIDEO)
        seconds = time.perf_counter() - start
        renders.delete(server, job_id)
        return seconds
    status = {"status": "failed" if "rare" in operation else "completed"} if "status" in operation else {}
    path, query = (f"/v1/videos/{job_id}", {}) if operation == "get" else ("/v1/videos", {"limit": str(PAGE)} | status)
    headers = {"Authorization": f"Bearer {key}"} if (key := OPERATIONS[operation]) else {}
    response = server.http.get(path, params=query, headers=headers)
    seconds, reply = time.perf_counter() - start, checked(response).json()
    if operation != "get" and len(reply["data"]) != PAGE:
        raise RuntimeError(f"The {operation} has {len(reply['data'])} jobs, and not {PAGE}")
    return seconds


def _fill(server: Server, data_dir: Path, count: int) -> list[str]:
    """With finished copies of a real job. The rare ones are the oldest, where a scan finds them last."""
    stores, templates = Stores(Locations(data_dir, data_dir)), {}
    for key in KEYS:
        server.http.headers["Authorization"] = f"Bearer {key}"
        job_id = renders.submit(server, renders.VIDEO)
        with stores.engine.connect() as connection:
            templates[key] = connection.execute(jobs.select().where(jobs.c.id == job_id)).one()._asdict()
        renders.delete(server, job_id)

    def row(number: int) -> dict[str, Any]:
        job_id = new_job_id("video")
        ending: dict[str, Any] = {"status": "failed", "error_code": "engine_error", "error_message": "It failed."}
        if number >= PAGE:
            ending = {
                "status": "completed",
                "outputs": [{"key": f"{job_id}/0.mp4", "media_type": "video/mp4", "size": 1}],
            }
        template = templates["rare" if PAGE <= number < 2 * PAGE else "first"]
        return template | ending | {"id": job_id, "sequence": number + 1, "finished_at": template["created_at"]}

    rows = [row(number) for number in range(count)]
    with stores.engine.begin() as transaction:
        transaction.execute(jobs.insert(), rows)
    stores.engine.dispose()
    return [stored["id"] for stored in rows]
