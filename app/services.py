"""Everything that routes use, built once for the life of the server."""

import asyncio
from typing import Annotated

from fastapi import Depends, Request

from app.chat.service import ChatService
from app.deployment import Deployment
from app.files import FileService
from app.jobs.resolve import Resolver
from app.jobs.service import JobService
from app.media import MediaReader
from app.supervision.fleet import Adapters, Fleet
from storage.blobs import BlobStore
from storage.data_dir import DataDir
from storage.files import FileStore
from storage.jobs import JobStore


class Services:
    def __init__(
        self, deployment: Deployment, adapters: Adapters, jobs: JobStore, files: FileStore, blobs: BlobStore
    ) -> None:
        self.settings = deployment.settings
        self.catalog = deployment.catalog
        self.scratch = DataDir(self.settings.data_dir).scratch
        self.stopping = asyncio.Event()
        self.blobs = blobs
        self.jobs = JobService(jobs, blobs, self.stopping)
        self.files = FileService(files, blobs)
        self.media = MediaReader(self.settings, self.scratch, self.files.find)
        self.fleet = Fleet(deployment, adapters)
        self._reasoners = {plan.name: plan.model for plan in deployment.reasoners}
        self._generators = {plan.name: plan for plan in deployment.generators}

    def chat_for(self, model: str | None) -> ChatService:
        name = self.catalog.resolve(model, "reasoner")
        served = self._reasoners[name]
        return ChatService(self.fleet.reasoners[name].require(), served.family, served.sampling, self.media)

    def generator_for(self, model: str | None) -> tuple[str, Resolver]:
        """Jobs queue whether or not a worker is up."""
        name = self.catalog.resolve(model, "generator")
        return name, Resolver(self._generators[name])


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
