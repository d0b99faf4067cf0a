"""Everything that routes use, built once for the life of the server."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Request

from app.catalog import ServedModel
from app.chat import ChatPreparer
from app.deployment import Deployment
from app.jobs.resolve import Resolver
from app.jobs.service import JobService
from app.media import MediaReader
from app.supervision.reasoner import start_vllm
from app.supervision.supervisor import Supervisor
from app.supervision.worker import WorkerProcess, WorkerSpec
from engines.hardware import Hardware
from engines.reasoner.interface import Reasoner, ReasonerSpec
from storage.blobs import BlobStore
from storage.jobs import JobStore


@dataclass(frozen=True)
class Adapters:
    """Where the gateway meets the machine and the engines."""

    detect_hardware: Callable[[], Hardware] = Hardware.detect
    start_reasoner: Callable[[ReasonerSpec], Awaitable[Reasoner]] = start_vllm
    worker_module: str = "app.jobs.worker"


class Services:
    def __init__(self, deployment: Deployment, adapters: Adapters, jobs: JobStore, blobs: BlobStore) -> None:
        self._deployment = deployment
        self.settings = deployment.settings
        self.catalog = deployment.catalog
        self.stopping = asyncio.Event()
        self.blobs = blobs
        self.jobs = JobService(jobs, blobs, self.stopping)
        self.media = MediaReader(self.settings)
        self.reasoner: Supervisor[Reasoner] | None = None
        self.worker: Supervisor[WorkerProcess] | None = None
        if reasoner := deployment.reasoner:
            start_reasoner = partial(adapters.start_reasoner, reasoner)
            self.reasoner = Supervisor(ServedModel(reasoner.name, "reasoner"), start_reasoner)
        if generator := deployment.generator:
            spec = WorkerSpec(model=generator.name, generator=generator.spec, data_dir=self.settings.data_dir)
            start_worker = partial(self._start_worker, adapters.worker_module, spec)
            self.worker = Supervisor(ServedModel(generator.name, "generator"), start_worker)

    @property
    def supervisors(self) -> list[Supervisor[Any]]:
        return [supervisor for supervisor in (self.reasoner, self.worker) if supervisor is not None]

    def reasoner_for(self, model: str | None) -> tuple[Reasoner, ChatPreparer]:
        self.catalog.resolve(model, "reasoner")
        assert self.reasoner is not None
        assert self._deployment.reasoner is not None
        return self.reasoner.require(), ChatPreparer(self.settings, self._deployment.reasoner.family, self.media)

    def generator_for(self, model: str | None) -> tuple[str, Resolver]:
        """Jobs queue whether or not the worker is up."""
        name = self.catalog.resolve(model, "generator")
        assert self._deployment.generator is not None
        return name, Resolver(self._deployment.generator, self.settings.max_render_pixels)

    async def _start_worker(self, module: str, spec: WorkerSpec) -> WorkerProcess:
        placement = self._deployment.placement
        if placement.shares_a_card and self.reasoner is not None:
            # vLLM would count memory that the generator takes during its profile run as its own.
            await self.reasoner.loaded_once.wait()
        return await WorkerProcess.start(module, spec, placement.generator_gpu)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
