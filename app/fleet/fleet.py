"""A supervisor for each reasoner and worker of a deployment, the order in which they start, and how they stop.

SIGTERM lets running renders pause or finish first. Ctrl-C or a second signal does not.
"""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from app.core.tasks import in_daemon_thread
from app.fleet.downloads import Downloader
from app.fleet.supervisor import StartWithFallback, Supervisor
from app.fleet.worker_process import WorkerProcess
from app.link.messages import Load
from app.planning.catalog import ServedModel
from app.planning.deployment import Deployment, GeneratorPlan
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


class Fleet:
    def __init__(self, deployment: Deployment, locations: Locations, node: str) -> None:
        """`node` tells its workers from those of every other process on the database."""
        self.draining, self.stopping = asyncio.Event(), asyncio.Event()
        self._locations = locations
        self._node = node
        self._deployment = deployment
        # vLLM is set up through this process's environment, so reasoners load one at a time.
        self._loading = asyncio.Lock()
        # Taken now, since a reasoner changes it as it loads.
        self._environment = dict(os.environ)
        self._downloader = Downloader()
        self._gpus_of: dict[Supervisor[Any], set[int]] = {}
        self.reasoners: dict[str, Supervisor[Reasoner]] = {}
        for plan in deployment.reasoners:
            start = StartWithFallback(plan.name, self._start_reasoner, plan.spec, plan.fallback)
            self.reasoners[plan.name] = Supervisor(ServedModel(plan.name, "reasoner"), start)
            self._gpus_of[self.reasoners[plan.name]] = set(plan.fit.devices)
        for generator in deployment.generators:
            self._add_workers(generator)

    @property
    def supervisors(self) -> list[Supervisor[Any]]:
        return list(self._gpus_of)

    @asynccontextmanager
    async def until_stopped(self) -> AsyncIterator[None]:
        """Runs the engines. Enters its block when it is time to stop, and shuts them down after it.

        Raises StartFailed if an engine could not start.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        engines = [asyncio.create_task(self._supervise(supervisor)) for supervisor in self.supervisors]
        asked = asyncio.create_task(self.draining.wait())
        try:
            await asyncio.wait([asked, *engines], return_when=asyncio.FIRST_COMPLETED)
            was_asked = self.draining.is_set()
            if was_asked and not self.stopping.is_set():
                await self._drain(self._deployment.settings.drain_seconds)
            self.draining.set()
            self.stopping.set()
            yield
        finally:
            for task in (asked, *engines):
                task.cancel()
            outcomes = await asyncio.gather(*engines, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, Exception) and not was_asked:
                raise outcome

    async def loaded(self) -> None:
        for supervisor in self.supervisors:
            await supervisor.loaded_once.wait()

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGINT or self.draining.is_set():
            self.stopping.set()
        self.draining.set()

    async def _supervise(self, supervisor: Supervisor[Any]) -> None:
        """Raises StartFailed, except for a default generator beside a reasoner, which can serve without it."""
        try:
            await supervisor.run(self.draining)
        except StartFailed as error:
            if not (supervisor.model.role == "generator" and self._deployment.generator_is_default and self.reasoners):
                raise
            logger.error("%s\nGoing on without it. Name it with --generator to make this an error.", error)
            del self._gpus_of[supervisor]
            if all(other.model != supervisor.model for other in self.supervisors):
                self._deployment.catalog.withdraw(supervisor.model)
            supervisor.loaded_once.set()  # Nothing waits for it any longer.
            await self.draining.wait()

    async def _drain(self, seconds: float) -> None:
        """Until every worker has paused or finished its job, and left."""
        logger.info("Stopping. Running renders have %g s to pause or finish", seconds)
        workers = [engine for supervisor in self.supervisors if isinstance(engine := supervisor.engine, WorkerProcess)]
        for worker in workers:
            worker.drain()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(worker.is_alive() for worker in workers) and not self.stopping.is_set():  # noqa: ASYNC110
                    await asyncio.sleep(0.05)  # A process offers no event for this.

    def _add_workers(self, plan: GeneratorPlan) -> None:
        first = len(self.supervisors)
        for replica, devices in enumerate(plan.fit.workers):
            # vLLM would count memory that another engine takes during its profile run as its own.
            earlier = [supervisor for supervisor, gpus in self._gpus_of.items() if gpus.intersection(devices)]
            # The first worker downloads or builds the checkpoint for all.
            earlier += self.supervisors[first : first + 1]
            start_worker = partial(self._start_worker, plan, replica, earlier)
            start = StartWithFallback(plan.name, start_worker, plan.spec, plan.fallback)
            label = f" (worker {replica + 1})" if len(plan.fit.workers) > 1 else ""
            self._gpus_of[Supervisor(ServedModel(plan.name, "generator"), start, label)] = set(devices)

    def _worker_number(self, plan: GeneratorPlan, replica: int) -> int:
        plans = self._deployment.generators
        return sum(len(earlier.fit.workers) for earlier in plans[: plans.index(plan)]) + replica

    async def _start_reasoner(self, spec: ReasonerSpec) -> Reasoner:
        await self._downloader.complete(self._deployment.downloads.get(ServedModel(spec.name, "reasoner"), ()))
        async with nullcontext() if spec.urls else self._loading:
            return await start_vllm(spec)

    async def _start_worker(
        self, plan: GeneratorPlan, replica: int, earlier: list[Supervisor[Any]], generator: GeneratorSpec
    ) -> WorkerProcess:
        await self._downloader.complete(self._deployment.downloads.get(ServedModel(plan.name, "generator"), ()))
        for supervisor in earlier:
            await supervisor.loaded_once.wait()
        first_port = self._deployment.settings.call_port
        spec = Load(
            model=plan.name,
            generator=generator,
            worker_name=f"{self._node}{f'-{replica}' if replica else ''}:{plan.name}",
            locations=self._locations,
            worker_timeout=self._deployment.settings.worker_timeout_seconds,
            render_timeout=self._deployment.settings.render_timeout_seconds,
            checkpoint_seconds=self._deployment.settings.checkpoint_seconds,
            call_host=self._deployment.settings.call_host,
            call_port=first_port and first_port + self._worker_number(plan, replica),
        )
        # A MIG slice is the only device that there is, and vLLM cannot look one up by its id.
        gpus = [gpu for device in plan.fit.workers[replica] if not (gpu := self._deployment.gpus[device]).is_slice]
        visible = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus)} if gpus else {}
        return await WorkerProcess.start(spec, self._environment | visible)
