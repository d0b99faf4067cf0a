"""A supervisor for each reasoner and worker of a deployment, and the order in which they start."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from app.core.tasks import in_daemon_thread
from app.fleet.downloads import Downloader
from app.fleet.supervisor import StartWithFallback, Supervisor
from app.fleet.worker_process import WorkerProcess
from app.link.messages import Load
from app.planning.catalog import ServedModel
from app.planning.deployment import Deployment, GeneratorPlan, Probes
from engines.base.errors import StartFailed
from engines.base.processes import freeze_heap
from engines.generator.interface import GeneratorSpec
from engines.reasoner.interface import Reasoner, ReasonerSpec
from engines.reasoner.remote import RemoteReasoner
from storage.stores import Locations

logger = logging.getLogger(__name__)


async def start_vllm(spec: ReasonerSpec) -> Reasoner:
    """Inside the gateway, without holding up its event loop."""
    if spec.urls:
        return await RemoteReasoner.connect(spec)
    return await in_daemon_thread(partial(_load_vllm, spec), "load-reasoner")


def _load_vllm(spec: ReasonerSpec) -> Reasoner:
    try:
        from engines.reasoner.vllm.engine import VllmReasoner

        reasoner = VllmReasoner(spec)
    except SystemExit as error:
        raise RuntimeError(f"vLLM exited with status {error.code}.") from error
    freeze_heap()
    return reasoner


@dataclass(frozen=True)
class Adapters(Probes):
    """Where the gateway meets the machine and the engines."""

    start_reasoner: Callable[[ReasonerSpec], Awaitable[Reasoner]] = start_vllm
    worker_module: str = "app.worker.main"


class Fleet:
    def __init__(self, deployment: Deployment, adapters: Adapters, locations: Locations, node: str) -> None:
        """`node` tells its workers from those of every other process on the database."""
        self._locations = locations
        self._node = node
        self._deployment = deployment
        self._adapters = adapters
        # vLLM is set up through this process's environment, so reasoners load one at a time.
        self._loading = asyncio.Lock()
        # Taken now, since a reasoner changes it as it loads.
        self._environment = dict(os.environ)
        self._downloader = Downloader()
        self._tenants: list[tuple[set[int], Supervisor[Any]]] = []
        self.reasoners: dict[str, Supervisor[Reasoner]] = {}
        for plan in deployment.reasoners:
            start = StartWithFallback(plan.name, self._start_reasoner, plan.spec, plan.fallback)
            self.reasoners[plan.name] = Supervisor(ServedModel(plan.name, "reasoner"), start)
            self._tenants.append((set(plan.fit.devices), self.reasoners[plan.name]))
        for generator in deployment.generators:
            self._add_workers(generator)

    @property
    def supervisors(self) -> list[Supervisor[Any]]:
        return [supervisor for _, supervisor in self._tenants]

    async def run(self, supervisor: Supervisor[Any], stopping: asyncio.Event) -> None:
        """Raises StartFailed, except for a default generator beside a reasoner, which can serve without it."""
        try:
            await supervisor.run(stopping)
        except StartFailed as error:
            if not (supervisor.model.role == "generator" and self._deployment.generator_is_default and self.reasoners):
                raise
            logger.error("%s\nGoing on without it. Name it with --generator to make this an error.", error)
            self._tenants = [tenant for tenant in self._tenants if tenant[1] is not supervisor]
            if all(other.model != supervisor.model for other in self.supervisors):
                self._deployment.catalog.withdraw(supervisor.model)
            supervisor.loaded_once.set()  # Nothing waits for it any longer.
            await stopping.wait()

    async def loaded(self) -> None:
        for supervisor in self.supervisors:
            await supervisor.loaded_once.wait()

    async def drain(self) -> None:
        """Until every worker has finished its job and left."""
        workers = [engine for supervisor in self.supervisors if isinstance(engine := supervisor.engine, WorkerProcess)]
        for worker in workers:
            worker.drain()
        while any(worker.is_alive() for worker in workers):  # noqa: ASYNC110  A process offers no event for this.
            await asyncio.sleep(0.05)

    def _add_workers(self, plan: GeneratorPlan) -> None:
        first = len(self._tenants)
        for replica, devices in enumerate(plan.fit.workers):
            # vLLM would count memory that another engine takes during its profile run as its own.
            earlier = [supervisor for gpus, supervisor in self._tenants if gpus.intersection(devices)]
            # The first worker downloads or builds the checkpoint for all.
            earlier += self.supervisors[first : first + 1]
            start_worker = partial(self._start_worker, plan, replica, earlier)
            start = StartWithFallback(plan.name, start_worker, plan.spec, plan.fallback)
            label = f" (worker {replica + 1})" if len(plan.fit.workers) > 1 else ""
            self._tenants.append((set(devices), Supervisor(ServedModel(plan.name, "generator"), start, label)))

    async def _start_reasoner(self, spec: ReasonerSpec) -> Reasoner:
        await self._download(ServedModel(spec.name, "reasoner"))
        async with nullcontext() if spec.urls else self._loading:
            return await self._adapters.start_reasoner(spec)

    async def _start_worker(
        self, plan: GeneratorPlan, replica: int, earlier: list[Supervisor[Any]], generator: GeneratorSpec
    ) -> WorkerProcess:
        await self._download(ServedModel(plan.name, "generator"))
        for supervisor in earlier:
            await supervisor.loaded_once.wait()
        spec = Load(
            model=plan.name,
            generator=generator,
            worker_name=f"{self._node}{f'-{replica}' if replica else ''}:{plan.name}",
            locations=self._locations,
            worker_timeout=self._deployment.settings.worker_timeout_seconds,
            render_timeout=self._deployment.settings.render_timeout_seconds,
        )
        # A MIG slice is the only device that there is, and vLLM cannot look one up by its id.
        gpus = [gpu for device in plan.fit.workers[replica] if not (gpu := self._deployment.gpus[device]).is_slice]
        visible = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus)} if gpus else {}
        return await WorkerProcess.start(self._adapters.worker_module, spec, self._environment | visible)

    async def _download(self, model: ServedModel) -> None:
        await self._downloader.complete(self._deployment.downloads.get(model, ()))
