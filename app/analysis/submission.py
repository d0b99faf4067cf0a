"""Makes a job of a request for an analysis. A mistake in the request is a 400, and a broken video is a row later."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import httpx

from app.access.caller import caller
from app.access.links import Links
from app.analysis.request import AnalysisRequest, check_options
from app.chat.asking import BLOB
from app.chat.request import check_decoding
from app.chat.service import ChatService
from app.core.errors import ApiError, naming_losses, too_many
from app.jobs.service import JobService, urgency_of
from app.media.reader import media_errors_for
from app.media.stored import StoredMedia
from app.planning.deployment import Deployment
from app.schemas.analyses import AnalysedVideo, AnalysisBody, is_camera
from app.schemas.vision import selection_of
from engines.base.errors import EngineLost, InvalidInput
from engines.media.rtsp import camera_url, without_password
from engines.media.urls import CAMERA_PORTS, FAILURES, NoSuchFile, Outbound, Refused
from engines.reasoner.interface import Json
from storage.blobs import Content
from storage.records import FOOTAGE, Footage, Job, NewJob, Output, new_job_id
from storage.stores import Stores

LONGEST_LIVE_WINDOW = 300
LONGEST_NAME = 4096
TRIAL_SECONDS = 10

Uploads = Mapping[str, tuple[Path, str]]
"""Each file and its name, by what stands for it in `videos`."""


@dataclass
class AnalysisSubmitter:
    deployment: Deployment
    stores: Stores
    jobs: JobService
    stored: StoredMedia
    links: Links
    outbound: Outbound
    chat_for: Callable[[str], ChatService]

    async def submit(self, body: AnalysisBody, uploads: Uploads, key: str | None) -> Job:
        files = {f"{place} {name}": path for place, (path, name) in uploads.items()}
        return await self.jobs.once(key, "analysis", body, files, partial(self._create, body, uploads))

    async def _create(self, body: AnalysisBody, uploads: Uploads, key: str | None, fingerprint: str | None) -> Job:
        settings, model = self.deployment.settings, self.deployment.catalog.resolve(body.model, "reasoner")
        request, warnings = _resolve(body, settings.max_media_parts, self.links.reached_at()), list[str]()
        await self.jobs.require_queue_space()
        if request.is_live:
            await self._require_room_for_a_camera()
        if body.callback_url is not None:
            await self.outbound.check("callback_url", body.callback_url)
        await self._try_options(model, request)
        new = NewJob(
            id=new_job_id("analysis"),
            kind="analysis",
            model=model,
            request=request.model_dump(mode="json"),
            urgency=urgency_of(body.priority, "normal", warnings),
            warnings=warnings,
            idempotency_key=key,
            fingerprint=fingerprint,
            keep_seconds=settings.retention,
            owner=caller.get().owner,
            **body.model_dump(include={"metadata", "callback_url"}),
        )
        intake = _Intake(new.id, uploads, self.stored, self.outbound)
        videos = [await intake.take(number, video) for number, video in enumerate(body.videos)]
        with naming_losses():
            return await self.jobs.submit(new, intake.files, videos)

    async def _require_room_for_a_camera(self) -> None:
        running, owner = await asyncio.to_thread(self.stores.jobs.unfinished, "analysis"), caller.get().owner
        if sum(job.owner == owner and job.request["is_live"] for job in running) >= (
            most := self.deployment.settings.max_cameras
        ):
            raise too_many("too_many_cameras", f"{most} cameras are being watched, which is max_cameras.", 10)

    async def _try_options(self, model: str, request: AnalysisRequest) -> None:
        """With the text alone. If the engine is down or busy, the first window finds the mistake instead."""
        body = request.chat_body(request.question or " ".join(request.find or ()), None)
        is_ours = not any(plan.spec.urls for plan in self.deployment.reasoners if plan.name == model)
        try:
            with suppress(ApiError, EngineLost, TimeoutError):
                async with asyncio.timeout(TRIAL_SECONDS):
                    reply = await self.chat_for(model).chat(body)
                    # Only the engine can tell whether it compiles a schema.
                    if is_ours and reply.constrained:
                        async with aclosing((await reply.stream())[1]):
                            pass
        except InvalidInput as error:
            param = ("question" if request.question else "find") if error.param == "messages" else error.param
            raise InvalidInput(param, error.reason, error.code) from error


def _resolve(body: AnalysisBody, most_videos: int, reached_at: str) -> AnalysisRequest:
    count = sum(len(video.url) if isinstance(video.url, list) else 1 for video in body.videos)
    if not 0 < count <= most_videos:
        raise InvalidInput("videos", f"name 1 to {most_videos:,} videos and frames, which is max_media_parts.")
    check_options(body)
    request = AnalysisRequest(
        video_count=len(body.videos),
        is_live=any(is_camera(video.location) for video in body.videos),
        find=body.find and list(dict.fromkeys(body.find)),
        chat=body.chat_options(),
        reached_at=reached_at,
        **body.model_dump(include={"question", "system_prompt", "window", "overlap"}),
    )
    check_decoding(chat := request.chat_body("", None))
    asked = selection_of([chat, chat.mm_processor_kwargs, chat.media_io_kwargs.video if chat.media_io_kwargs else None])
    own = [selection_of([video], f"videos[{number}].") for number, video in enumerate(body.videos)]
    if request.is_live:
        if len(body.videos) > 1:
            raise InvalidInput("videos", "a camera takes an analysis of its own. Send its URL alone.")
        if given := {"start", "end", "source_fps"} & asked.overridden_by(own[0]).given().keys():
            raise InvalidInput(min(given), "it has no effect on a camera. Remove it.")
        if (body.window or 0) > LONGEST_LIVE_WINDOW:
            raise InvalidInput("window", f"for a camera it is at most {LONGEST_LIVE_WINDOW} s. Shorten it.")
    return request


@dataclass
class _Intake:
    """Decides where each video is read from. The job keeps a copy of what was sent or is stored here."""

    job_id: str
    uploads: Uploads
    stored: StoredMedia
    outbound: Outbound
    files: dict[str, Content] = field(default_factory=dict)
    _checked: set[tuple[str, str]] = field(default_factory=set)

    async def take(self, number: int, video: AnalysedVideo) -> Footage:
        param, location = f"videos[{number}]", video.location
        footage = Footage(number, video.name or self._name_of(location) or param, video.frame_options())
        if video.error:
            return replace(footage, source={"error": video.error})
        given: Json | list[str]
        with media_errors_for(param):
            if is_camera(location):
                await self.outbound.check(param, url := str(camera_url(str(location))), CAMERA_PORTS)
                given = {"url": url, "detail": video.detail}
            elif isinstance(location, list):
                given = [await self._placed(param, frame, f"{number}-{place}") for place, frame in enumerate(location)]
            else:
                given = {"url": await self._placed(param, location, f"{number}-0"), "detail": video.detail}
        return replace(footage, source=footage.source | {"video_url": given})

    def _name_of(self, location: str | list[str]) -> str:
        if isinstance(location, list) or location[:5].lower() == "data:":
            return ""
        return self.uploads[location][1] if location in self.uploads else without_password(location[:LONGEST_NAME])

    async def _placed(self, param: str, location: str, name: str) -> str:
        async def as_it_is(blob: Output) -> Content:
            await self.stored.blobs.size(blob.key, blob.size)
            return blob

        content = self.uploads[location][0] if location in self.uploads else await self.stored.using(location, as_it_is)
        scheme = location[:8].partition(":")[0].lower()
        if content is None and scheme in ("http", "https"):
            await self._check_host(param, location)
            return location
        if content is None:
            # It refuses what is no media URL, and reads a file of the server's where that lies.
            with suppress(NoSuchFile):
                async with self.stored.reader.fetching() as fetch:
                    content = await fetch(location)
            if not isinstance(content, bytes):
                return location
        self.files[FOOTAGE + name] = content
        return f"{BLOB}{self.job_id}/{FOOTAGE}{name}"

    async def _check_host(self, param: str, location: str) -> None:
        """One that does not answer gets its row later."""
        try:
            with suppress(*FAILURES):
                if ((url := httpx.URL(location)).scheme, url.host) not in self._checked:
                    self._checked.add((url.scheme, url.host))
                    await self.outbound.addresses(url)
        except Refused as error:
            raise InvalidInput(param, f"{error}.{error.remedy}", "invalid_media") from error
