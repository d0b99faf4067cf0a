"""What Prometheus reads. Figures about jobs come from the database, so every gateway gives the same ones."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from app.fleet.fleet import Fleet
from app.planning.deployment import Deployment
from storage.faults import SUSPECTS
from storage.stores import Stores

PREFIX = "cosmos_gateway"
BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
OUTCOMES = ("completed", "failed", "cancelled")


class Metrics(Collector):
    def __init__(self, deployment: Deployment, fleet: Fleet, stores: Stores) -> None:
        self._models = [plan.name for plan in deployment.generators]
        self._worker_timeout = deployment.settings.worker_timeout_seconds
        self._fleet = fleet
        self._stores = stores
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self.call_seconds = Histogram(
            f"{PREFIX}_call_seconds", "Robots' calls", ["model", "status"], registry=self.registry, buckets=BUCKETS
        )

    def collect(self) -> Iterator[Metric]:
        yield from self._engines()
        yield from self._vllm()
        try:
            stored = [*self._queue(), *self._totals()]
        except SUSPECTS:
            stored = []
        yield GaugeMetricFamily(f"{PREFIX}_database_up", "Whether the database answered", value=bool(stored))
        yield from stored

    def _engines(self) -> Iterator[Metric]:
        labels = ["model", "role"]
        ready = GaugeMetricFamily(f"{PREFIX}_engines_ready", "This gateway's engines that are up", labels=labels)
        restarts = CounterMetricFamily(f"{PREFIX}_engine_restarts", "How often they died", labels=labels)
        for model in dict.fromkeys(supervisor.model for supervisor in self._fleet.supervisors):
            own = [supervisor for supervisor in self._fleet.supervisors if supervisor.model == model]
            ready.add_metric([model.name, model.role], sum(supervisor.engine is not None for supervisor in own))
            restarts.add_metric([model.name, model.role], sum(supervisor.restarts for supervisor in own))
        yield from (ready, restarts)

    def _vllm(self) -> Iterator[Metric]:
        joined: dict[str, Metric] = {}
        for engine in filter(None, (supervisor.engine for supervisor in self._fleet.reasoners.values())):
            for family in engine.metrics():
                if joined.setdefault(family.name, family) is not family:
                    joined[family.name].samples += family.samples
        yield from joined.values()

    def _queue(self) -> Iterator[Metric]:
        depth = GaugeMetricFamily(f"{PREFIX}_jobs", "Unfinished jobs", labels=["model", "status"])
        wait = GaugeMetricFamily(f"{PREFIX}_queue_wait_seconds", "The age of the oldest queued job", labels=["model"])
        workers = GaugeMetricFamily(f"{PREFIX}_workers", "Workers with a heartbeat, on any host", labels=["model"])
        found = {(row.model, row.name): row for row in self._stores.tallies.backlog()}
        alive = self._stores.queues.workers(self._worker_timeout)
        for model in sorted({*self._models, *alive, *(model for model, _ in found)}):
            queued, running = found.get((model, "queued")), found.get((model, "in_progress"))
            depth.add_metric([model, "queued"], queued.number if queued else 0)
            depth.add_metric([model, "in_progress"], running.number if running else 0)
            wait.add_metric([model], queued.seconds if queued else 0)
            workers.add_metric([model], alive[model])
        yield from (depth, wait, workers)

    def _totals(self) -> Iterator[Metric]:
        stages = SummaryMetricFamily(f"{PREFIX}_stage_seconds", "Time in each stage", labels=["model", "stage"])
        ends = SummaryMetricFamily(f"{PREFIX}_job_seconds", "Time from submit to end", labels=["model", "status"])
        for row in self._stores.tallies.totals():
            (ends if row.name in OUTCOMES else stages).add_metric([row.model, row.name], row.number, row.seconds)
        yield from (stages, ends)
