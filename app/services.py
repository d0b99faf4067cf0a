"""Everything that routes use, built once for the life of the server."""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from app.access.caller import caller
from app.access.keys import Keyring
from app.access.links import Links
from app.access.quota import ChatQuota
from app.chat.service import ChatService
from app.deployment import Deployment
from app.errors import ApiError
from app.files import FileService
from app.generation.submission import Submitter
from app.http.body import Limits
from app.jobs.service import JobService, output_of
from app.jobs.webhooks import Webhooks, signer
from app.lifetime import Lifetime
from app.media import MediaReader
from app.metrics import Metrics
from app.supervision.fleet import Adapters, Fleet
from engines.media.errors import BadMedia
from engines.media.outbound import Outbound
from storage.data_dir import DataDir
from storage.files import ID_PREFIX
from storage.stores import Stores


class Services:
    def __init__(
        self, deployment: Deployment, adapters: Adapters, stores: Stores, keyring: Keyring, lifetime: Lifetime
    ) -> None:
        self.settings = settings = deployment.settings
        self.catalog = deployment.catalog
        self.scratch = stores.locations.scratch
        self.lifetime = lifetime
        self.keyring = keyring
        self.links = Links(settings, stores.facts.secret("url_secret") if keyring else None)
        self.limits = Limits.of(settings)
        self.chats = ChatQuota(settings.max_concurrent_chats)
        self.blobs = stores.blobs
        self.workers = stores.workers
        self.jobs = JobService(stores, lifetime.stopping, settings.max_queued_jobs)
        self.files = FileService(stores.files, stores.blobs)
        self.media = MediaReader(settings, self.scratch, {ID_PREFIX: self.files.find, "video_": self._find_video})
        signing = signer(settings.webhook_secret, stores.facts, DataDir(settings.data_dir).webhook_secret)
        self.webhooks = Webhooks(stores.callbacks, Outbound(settings.allowed_media_hosts), signing)
        self.submitter = Submitter(deployment, self.jobs, self.blobs, self.media, self.webhooks)
        # Alone on its folder, a server keeps its workers' ids, and so takes their jobs up again at once.
        self.fleet = Fleet(
            deployment, adapters, stores.locations, self.scratch.name if settings.database_url else "local"
        )
        self.metrics = Metrics(deployment, self.fleet, stores)
        self.generators = {plan.name: plan for plan in deployment.generators}
        self._reasoners = {plan.name: plan.model for plan in deployment.reasoners}

    def chat_for(self, model: str | None) -> ChatService:
        name = self.catalog.resolve(model, "reasoner")
        served = self._reasoners[name]
        return ChatService(
            self.fleet.reasoners[name].require(), served.family, served.sampling, self.media, caller.get().owner
        )

    async def _find_video(self, video_id: str) -> Path:
        try:
            return await self.blobs.path(output_of(await self.jobs.get("video", video_id)).key)
        except ApiError as error:
            raise BadMedia(str(error)) from error
        except FileNotFoundError as error:
            raise BadMedia("its file is no longer in the blob store.") from error


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]


async def _upload_folder(services: ServicesDep) -> AsyncIterator[Path]:
    folder = services.scratch / f"upload-{secrets.token_hex(12)}"
    try:
        yield folder
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


UploadFolder = Annotated[Path, Depends(_upload_folder, scope="function")]
