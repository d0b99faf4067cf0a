"""Everything that routes use, built once for the life of the server."""

import asyncio
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from app.chat.service import ChatService
from app.deployment import Deployment
from app.errors import ApiError
from app.files import FileService
from app.generation.submission import Submitter
from app.jobs.service import JobService, output_of
from app.jobs.webhooks import Webhooks, signer
from app.media import MediaReader
from app.supervision.fleet import Adapters, Fleet
from engines.media.errors import BadMedia
from engines.media.outbound import Outbound
from storage.data_dir import DataDir
from storage.files import ID_PREFIX
from storage.stores import Stores


class Services:
    def __init__(self, deployment: Deployment, adapters: Adapters, stores: Stores) -> None:
        self.settings = settings = deployment.settings
        data_dir = DataDir(settings.data_dir)
        self.catalog = deployment.catalog
        self.scratch = data_dir.scratch
        self.stopping = asyncio.Event()
        self.blobs = stores.blobs
        self.jobs = JobService(stores, self.stopping)
        self.files = FileService(stores.files, stores.blobs)
        self.media = MediaReader(settings, self.scratch, {ID_PREFIX: self.files.find, "video_": self._find_video})
        signing = signer(settings.webhook_secret, data_dir.webhook_secret)
        self.webhooks = Webhooks(stores.callbacks, Outbound(settings.allowed_media_hosts), signing)
        self.submitter = Submitter(deployment, self.jobs, self.blobs, self.media, self.webhooks)
        self.fleet = Fleet(deployment, adapters)
        self.generators = {plan.name: plan for plan in deployment.generators}
        self._reasoners = {plan.name: plan.model for plan in deployment.reasoners}

    def chat_for(self, model: str | None) -> ChatService:
        name = self.catalog.resolve(model, "reasoner")
        served = self._reasoners[name]
        return ChatService(self.fleet.reasoners[name].require(), served.family, served.sampling, self.media)

    async def _find_video(self, video_id: str) -> Path:
        try:
            return self.blobs.path(output_of(await self.jobs.get("video", video_id)).key)
        except ApiError as error:
            raise BadMedia(str(error)) from error


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
