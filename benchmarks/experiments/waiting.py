"""The CPU time that the gateway spends on clients that only wait."""

import time
from contextlib import ExitStack

from benchmarks.experiments import renders
from benchmarks.experiments.base import Standalone
from benchmarks.launches import gateway_without_engines
from benchmarks.processes import Server
from benchmarks.servers import running, scratch

CLIENTS = 100
IDLE, WAITING = "no client", f"{CLIENTS} clients"
SETTLE_SECONDS = 2
SAMPLE_SECONDS = 5


class WaitingClients(Standalone):
    """Each client follows the events of its own job, which stays queued."""

    def run(self) -> None:
        with (
            scratch() as folder,
            running(gateway_without_engines("gateway-waiting", folder)) as server,
            ExitStack() as stack,
        ):
            self._measure(IDLE, server)
            ids = [renders.submit(server, renders.VIDEO) for _ in range(CLIENTS)]
            streams = [stack.enter_context(server.http.stream("GET", f"/v1/videos/{job_id}/events")) for job_id in ids]
            self._measure(WAITING, server)
            # A stream that had ended early would have cost nothing.
            for job_id, stream in zip(ids, streams, strict=True):
                renders.delete(server, job_id)
                if b'data: {"error"' not in stream.raise_for_status().read():
                    raise RuntimeError(f"The client of {job_id} was not told that its job was deleted")

    def _measure(self, series: str, server: Server) -> None:
        time.sleep(SETTLE_SECONDS)
        for _ in range(self.rounds):
            start, before = time.perf_counter(), _cpu_seconds(server)
            time.sleep(SAMPLE_SECONDS)
            self.results.add("gateway", series, (_cpu_seconds(server) - before) / (time.perf_counter() - start))


def _cpu_seconds(server: Server) -> float:
    times = [process.cpu_times() for process in server.tree()]
    return sum(spent.user + spent.system for spent in times)
