"""Everything that routes use, built once for the life of the server."""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from app.access.caller import Quota, caller
from app.access.gate import Keyring
from app.access.links import Links
from app.analysis.results import finding_event
from app.analysis.submission import AnalysisSubmitter
from app.analysis.workflows import Analyst
from app.api.http.body import Limits
from app.api.http.spooling import Spool
from app.api.metrics import Metrics
from app.chat.asking import BLOB, Asker
from app.chat.frame_cache import FrameCache
from app.chat.service import ChatService
from app.core.tasks import in_background
from app.fleet.fleet import Fleet
from app.generation.submission import Submitter
from app.jobs.executor import Executor, Workflows
from app.jobs.retention import keep_sweeping
from app.jobs.service import JobService
from app.jobs.webhooks import Webhooks, signer
from app.link.transport import link_to
from app.media.files import FileService
from app.media.reader import MediaReader
from app.media.stored import StoredMedia
from app.planning.deployment import Deployment
from app.policy.service import PolicyService
from app.refine.workflow import Refiner
from app.responses.history import History
from engines.base.errors import StartFailed
from engines.media.urls import Outbound
from engines.reasoner.interface import Reasoner
from storage.data_dir import DataDir
from storage.queue import GATEWAY_QUEUE, REFINE_QUEUE
from storage.stores import Stores


class Services:
    def __init__(self, deployment: Deployment, stores: Stores, keyring: Keyring) -> None:
        self.settings = settings = deployment.settings
        self.catalog = deployment.catalog
        self.scratch = stores.locations.scratch
        # Alone on its folder, a server keeps its name and its workers', and so takes their jobs up again at once.
        node = self.scratch.name if settings.database_url else "local"
        self.fleet = Fleet(deployment, stores.locations, node)
        self.keyring = keyring
        self.links = Links(settings, stores.facts.secret("url_secret") if keyring else None)
        self.limits = Limits.of(settings)
        self.chats = Quota(settings.max_concurrent_chats, "chats")
        self.calls = Quota(settings.max_concurrent_calls, "calls")
        self._frames = FrameCache(settings.frame_cache_bytes)
        self.blobs = stores.blobs
        self.queues = stores.queues
        self._stores = stores
        self._link = link = link_to(stores, is_gateway=True)
        self.jobs = JobService(stores, link, self.fleet.stopping, deployment)
        self.files = FileService(stores.files, stores.blobs)
        self.history = History(stores.responses, stores.blobs, settings.response_retention)
        reader = MediaReader(settings, self.scratch)
        self.stored = StoredMedia(self.jobs, self.files, self.blobs, self.links, reader)
        self.media = reader.finding(self.stored.find)
        signing = signer(settings.webhook_secret, stores.facts, DataDir(settings.data_dir).webhook_secret)
        outbound, self.analyses = Outbound(settings.allowed_media_hosts), stores.analyses
        self.webhooks = Webhooks(stores.jobs, outbound, signing, partial(finding_event, self.analyses, self.links))
        self.analysis_submitter = AnalysisSubmitter(
            deployment, stores, self.jobs, self.stored, self.links, outbound, self.chat_for
        )
        self.metrics = Metrics(deployment, self.fleet, stores)
        self.policy = PolicyService(deployment, stores, self.media, self.metrics.call_seconds)
        self.generators = {plan.name: plan for plan in deployment.generators}
        self.renders_noise = any(plan.model.is_demo for plan in deployment.generators)
        self._reasoners = {plan.name: plan.model for plan in deployment.reasoners}
        self._refiner = Refiner(stores, link, self.jobs.watcher, self._asker_for, settings)
        self._analyst = analyst = Analyst(deployment, stores, link, self.jobs.watcher, self._asker_for)
        queues = dict.fromkeys([GATEWAY_QUEUE, *(REFINE_QUEUE + name for name in self._reasoners)]) | analyst.queues
        self._failure: Exception | None = None
        workflows: Workflows = {
            "refine": self._refiner.refine,
            "analyze": analyst.analyze,
            "window": analyst.answer_window,
            "webhook": self.webhooks.deliver,
        }
        self._executor = Executor(f"gateway@{node}", queues, workflows, stores, link, settings.worker_timeout_seconds)
        self.submitter = Submitter(deployment, self.jobs, self.blobs, self.media, self.webhooks, self._executor.id)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Does the gateway's work that is no request's."""
        if self.settings.database_url is None:
            await self.jobs.drop_abandoned()
        work = self._link.run(), self.jobs.watcher.run(), keep_sweeping(self._stores), self._run_workflows()
        async with in_background(*work):
            yield
        self.media.close()
        self._analyst.reader.close()
        if self._failure:
            raise StartFailed(f"The gateway could not run its workflows: {self._failure}") from self._failure

    async def _run_workflows(self) -> None:
        try:
            await self._executor.start()
            await self._refiner.adopt_orphans(self._executor.queues)
            await asyncio.Future()
        except Exception as error:
            # It stops, or else it would accept refinements and webhooks that nothing delivers.
            self._failure = error
            self.fleet.draining.set()
        finally:
            await self._executor.stop()

    def chat_for(self, model: str | None, spool: Spool | None = None) -> ChatService:
        name = self.catalog.resolve(model, "reasoner")
        reader = self.media.finding(spool.find) if spool else self.media
        return self._chat(name, reader, caller.get().owner, self.fleet.reasoners[name].require())

    def _asker_for(self, name: str, owner: str) -> Asker:
        """Its reader takes any blob's key, so no client's location may reach it."""
        reader = self.media.finding(lambda location: self.blobs.path(location.removeprefix(BLOB)))
        chat_with = partial(self._chat, name, reader, owner)
        return Asker(self.fleet.reasoners.get(name), chat_with, self.settings.render_timeout_seconds)

    def _chat(self, name: str, reader: MediaReader, owner: str, engine: Reasoner) -> ChatService:
        served = self._reasoners[name]
        return ChatService(engine, served.family, served.sampling, reader, self._frames.of(owner, name), owner)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]


async def _upload_folder(services: ServicesDep) -> AsyncIterator[Path]:
    folder = services.scratch / f"upload-{secrets.token_hex(12)}"
    try:
        yield folder
    finally:
        if folder.exists():
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


UploadFolder = Annotated[Path, Depends(_upload_folder, scope="function")]
