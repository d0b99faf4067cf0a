"""The gateway's memory under parallel downloads."""

import asyncio
import http.client
import importlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.experiments import renders
from benchmarks.experiments.base import Skipped, Standalone
from benchmarks.launches import gateway_without_engines
from benchmarks.memory import extra_peak
from benchmarks.processes import TIMEOUT, Server
from benchmarks.servers import running, scratch
from storage.records import Output
from storage.stores import Locations, Stores
from storage.tables import NOW, jobs

CLIENTS = 50
MEGABYTES = (20, 200)
# Clients that read at once would hide a server that reads ahead without a bound.
STALL_SECONDS = 1


class Downloads(Standalone):
    default_rounds = 1

    def run(self) -> None:
        self._measure("folder", None, {})
        if not shutil.which("weed"):
            raise Skipped("S3 needs SeaweedFS. Run `make services`")
        with importlib.import_module("tests.cluster.services").Seaweed() as seaweed:
            self._measure("S3", "s3://cosmos/bench", seaweed.environment)

    def _measure(self, place: str, url: str | None, env: dict[str, str]) -> None:
        flags = ("--storage-url", url) if url else ()
        # An operator's own AWS_* variables must not lead anywhere else.
        ours = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | env
        with (
            mock.patch.dict(os.environ, ours, clear=True),
            scratch() as folder,
            running(gateway_without_engines(f"gateway-{place}", folder / "data", *flags)) as server,
        ):
            stores = Stores(Locations(folder / "data", folder, storage_url=url))
            ids = {size: _finished_job(server, stores, folder / "content", size) for size in MEGABYTES}
            renders.download(server, ids[MEGABYTES[0]])
            for _ in range(self.rounds):
                for size, job_id in ids.items():
                    peak = extra_peak(server, partial(_download_all, server, job_id, size))
                    self.results.add("gateway", f"{place}, {size} MB", peak)


def _finished_job(server: Server, stores: Stores, file: Path, megabytes: int) -> str:
    """Plays the worker."""
    job_id = renders.submit(server, renders.VIDEO)
    file.write_bytes(os.urandom(megabytes * 10**6))
    size = asyncio.run(stores.blobs.put(key := f"{job_id}/0.mp4", file))
    ending = {"status": "completed", "finished_at": NOW, "outputs": [vars(Output(key, "video/mp4", size))]}
    with stores.engine.begin() as transaction:
        transaction.execute(jobs.update().filter_by(id=job_id).values(ending))
    return job_id


def _download_all(server: Server, job_id: str, megabytes: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        sizes = set(pool.map(partial(_download, server), [job_id] * CLIENTS))
    if sizes != {megabytes * 10**6}:
        raise RuntimeError(f"Downloads of {megabytes} MB ended after {sorted(sizes)} bytes")


def _download(server: Server, job_id: str) -> int:
    """Into one buffer, which httpx cannot do, since 10 GB pass through here."""
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=TIMEOUT)) as connection:
        connection.request("GET", f"/v1/videos/{job_id}/content")
        response, buffer = connection.getresponse(), bytearray(2**20)
        time.sleep(STALL_SECONDS)
        return sum(iter(lambda: response.readinto(buffer), 0))
