"""Submit and poll, with an empty queue and with one that is almost full."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.experiments import renders
from benchmarks.experiments.base import Standalone
from benchmarks.launches import gateway_without_engines
from benchmarks.processes import Server
from benchmarks.servers import running, scratch
from storage.queue import RENDER_QUEUE
from storage.records import NewJob, new_job_id
from storage.stores import Locations, Stores

QUEUED = 9_900
REPEATS = 15
DATABASES = ("SQLite", "PostgreSQL")
REQUESTS = ("submit", "poll")


class QueuedJobs(Standalone):
    default_rounds = 9

    def run(self) -> None:
        for database in DATABASES:
            if database == "PostgreSQL" and not shutil.which("initdb"):
                self.results.notes.append("PostgreSQL needs `make services`")
                continue
            with scratch() as folder, _databases(database) as urls, ExitStack() as stack:
                hosts = {}
                for count, url in urls.items():
                    data_dir, flags = folder / str(count), ["--database-url", url] if url else []
                    server = stack.enter_context(
                        running(gateway_without_engines(f"queue-of-{count}", data_dir, *flags))
                    )
                    hosts[count] = server, stack.enter_context(_filled(server, data_dir, url, count))
                for _ in range(self.rounds):
                    self._measure(database, hosts)

    def _measure(self, database: str, hosts: dict[int, tuple[Server, Stores]]) -> None:
        times = defaultdict(list)
        for _ in range(REPEATS):
            for count, host in hosts.items():
                for request, seconds in zip(REQUESTS, _time(*host, count), strict=True):
                    times[f"{request} on {database}{'' if count else ', none queued'}"].append(seconds)
        for series, samples in times.items():
            self.results.add("gateway", series, median(samples))


def _time(server: Server, stores: Stores, count: int) -> tuple[float, float]:
    began = time.perf_counter()
    job_id = renders.submit(server, renders.VIDEO)
    submitting = time.perf_counter() - began
    _report_as_a_worker(stores, renders.get(server, job_id)["model"])
    began = time.perf_counter()
    job = renders.get(server, job_id)
    polling = time.perf_counter() - began
    renders.delete(server, job_id)
    if job["queue_position"] != count + 1 or not job["eta_seconds"]:
        raise RuntimeError(f"The job behind {count} has place {job['queue_position']} and ETA {job['eta_seconds']}")
    return submitting, polling


def _report_as_a_worker(stores: Stores, model: str) -> None:
    """So that there is an ETA to work out."""
    stores.queues.beat("benchmark", [RENDER_QUEUE + model], 600)
    stores.schedule.record_pace(model, 10**6, 1, 1)


@contextmanager
def _databases(database: str) -> Iterator[dict[int, str | None]]:
    if database == "SQLite":
        yield dict.fromkeys((0, QUEUED))
        return
    with import_module("tests.cluster.services").Postgres() as postgres:
        yield {count: postgres.new_database(f"queue_{count}") for count in (0, QUEUED)}


@contextmanager
def _filled(server: Server, data_dir: Path, url: str | None, count: int) -> Iterator[Stores]:
    """With copies of a real job, each queued as a submit would."""
    stores = Stores(Locations(data_dir, data_dir, url))
    job = stores.jobs.get(job_id := renders.submit(server, renders.VIDEO))
    renders.delete(server, job_id)
    template = NewJob(**{field.name: getattr(job, field.name) for field in fields(NewJob)})
    for _ in range(count):
        stores.jobs.submit(replace(template, id=new_job_id("video")))
    try:
        yield stores
    finally:
        stores.engine.dispose()
