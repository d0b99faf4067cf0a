"""A render that has been checked here, and how it is sent to the gateway and brought back as files."""

import asyncio
import base64
import hashlib
import json
import re
from collections.abc import Callable, Coroutine, Iterable
from contextlib import ExitStack, aclosing, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached
from pydantic import BaseModel

from app.client.fields import typed
from app.client.gateway import TRANSIENT, Gateway, Json, RequestFailed, Result, Unreachable, events_in, label_of
from app.client.output import on_disk, replacing, save
from app.schemas.generation import REFERENCES, ImageBody, VideoBody
from engines.base.errors import InvalidInput
from engines.base.validation import given_twice, validate
from engines.generator.request import CONTROL_TYPES

BODIES: dict[str, Any] = {"video": VideoBody, "image": ImageBody}
UPLOADS = (*REFERENCES, "control_reference", "action")
# The metadata name by which a run finds its jobs, also those whose ids it never learnt.
LABEL = "client_run"
MEDIA_NAMES = {"image": "image_reference", "video": "video_reference"}
SWITCHES = ("true", "false", "1", "0", "yes", "no", "on", "off")
RECONNECT_SECONDS = 1
SUBMIT_GRACE_SECONDS = 5
REPORTED = ("model", "seed", "size", "num_frames", "fps", "revised_prompt", "score", "action", "warnings")
# Where a result has them. An export needs them to say how its data was made.
PROVENANCE: tuple[str, ...] = ("revision", "approximations", "guardrails", "quality", "mode", "lora", "reasoner")
PROVENANCE += ("domain_name", "action_fps", "joint_position", "gripper_position")


class Render:
    """A request that has been checked here, with the local files that it names."""

    def __init__(self, kind: str, given: Json, folder: Path) -> None:
        """`kind` is video or image, and paths count from `folder`. Raises InvalidInput."""
        _require_kind(kind, given)
        fields, self.files = dict(given), {}
        for short, name in MEDIA_NAMES.items():
            if short in fields and fields.setdefault(name, value := fields.pop(short)) != value:
                raise given_twice(short)
        for name in (*UPLOADS, "action_path", *CONTROL_TYPES):
            if _is_path(name, fields.get(name)):
                self.files[name] = local_file(name.removesuffix("_reference"), fields.pop(name), folder)
        self.kind, self.fields = kind, typed(fields, BODIES[kind])
        self.body = validate(BODIES[kind], self.fields)  # As the gateway will read it, without the files.
        self.text: str = self.body.prompt
        self.suffix = ".mp4" if kind == "video" else f".{self.body.output_format}".replace("jpeg", "jpg")
        self.count: int = 1 if kind == "video" else self.body.n
        if kind == "video":
            if LABEL in self.body.metadata:
                raise InvalidInput("metadata", f"the command uses the name {LABEL} itself. Choose another.")
            self.fields["metadata"] = self.body.metadata

    def fingerprint(self) -> str:
        return fingerprint_of(self.body, {name: digest(path) for name, path in self.files.items()})

    def changed(self, fields: Json) -> "Render":
        """For values that need no check. None takes a field out."""
        other = copy(self)
        other.fields = {name: value for name, value in (self.fields | fields).items() if value is not None}
        other.body = self.body.model_copy(update=fields)
        other.text = other.body.prompt
        return other


def numbered(output: Path, count: int) -> list[Path]:
    return [output] if count == 1 else [output.with_stem(f"{output.stem}-{n}") for n in range(1, count + 1)]


def fingerprint_of(body: BaseModel, media: Any) -> str:
    """Of the parsed fields, so that saving a file in another form changes nothing."""
    described = [type(body).__name__, body.model_dump(mode="json", exclude_defaults=True), media]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


@cached(LRUCache(1024), key=lambda path: (path, path.stat().st_size, path.stat().st_mtime_ns))
def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_remote(location: str) -> bool:
    """A URL, or the id of something that the gateway stores."""
    return bool(re.match(r"(?i)(https?|file)://|data:|(file[-_]|video_|image_)[0-9a-f]{16,}$", location))


def local_file(name: str, written: str, folder: Path) -> Path:
    """Also as Windows writes a path, and with the quotes that its "Copy as path" adds."""
    for spelling in (written, written.strip('"').replace("\\", "/")):
        try:
            if (path := folder / Path(on_disk(spelling)).expanduser()).is_file():
                return path
        except (OSError, RuntimeError) as error:
            raise InvalidInput(name, f"cannot open {written[:200]!r}: {getattr(error, 'strerror', error)}.") from error
    raise InvalidInput(name, f"there is no file {str(path)!r}.")


def _is_path(name: str, value: Any) -> bool:
    if not isinstance(value, str) or is_remote(value) or re.match(r'(?s)\{\s*".*\}$|\[.*\]$', value):
        return False
    return not (name in CONTROL_TYPES and value.lower() in SWITCHES)


def _require_kind(kind: str, fields: Json) -> None:
    for name in fields:
        if kind == "image" and name in ("stream", "response_format"):
            raise InvalidInput(name, "the command sets this itself. Remove it.")
        if name in BODIES[kind].model_fields:
            continue
        if kind == "image" and name in (*VideoBody.model_fields, *MEDIA_NAMES):
            raise InvalidInput(name, "it is for videos, and this is an image. Remove it.")
        if name in ImageBody.model_fields:
            raise InvalidInput(name, "it is for images, and this is a video. Remove it.")


class Renderer:
    def __init__(self, gateway: Gateway, run_id: str) -> None:
        self._gateway = gateway
        self._run_id = run_id

    async def render(self, render: Render, output: Path, key: str | None, show: Callable[[Json], None]) -> Json:
        """What there is to know about the result.

        `show` gets a video's job each time it changes, and only the id of an image's, if that has a key.
        """
        if render.kind == "image":
            return await self._images(render, output, key, show)
        assert key
        gateway = self._gateway
        job = await gateway.retrying(self._submit, render, key)
        if job["status"] == "failed":  # An earlier run's, which holds the key for as long as it exists.
            await gateway.retrying(gateway.delete, f"/v1/videos/{job['id']}")
            job = await gateway.retrying(self._submit, render, key)
        show(job)
        while job["status"] not in ("completed", "failed"):
            job = await gateway.retrying(self._follow, job["id"], show)
        if job["error"]:
            raise RequestFailed(job["error"]["message"], job["error"]["code"])
        await gateway.retrying(self._download, job, output)
        files = [output]
        if job["action"]:
            files.append(actions_beside(output))
            await asyncio.to_thread(save, files[-1], f"{json.dumps(job['action'])}\n".encode())
        return _report(job) | {"job": job["id"], "files": files}

    async def cancel(self) -> list[str]:
        """The queue goes first, or each job that is stopped would make way for the next."""
        stopped: list[str] = []
        for status in ("queued", "in_progress", "queued"):  # A worker that stops puts its job back.
            query = {"status": status, f"metadata[{LABEL}]": self._run_id}
            stopped += await self._gateway.delete_all("/v1/videos", query)
        return stopped

    async def cancel_images(self, ids: Iterable[str]) -> list[str]:
        """An image's job has no metadata to find it by. The newest go first, and finished ones stay."""
        stopped = []
        for job_id in sorted(ids, reverse=True):
            try:
                if (await self._gateway.call("GET", path := f"/v1/images/{job_id}"))["status"] != "completed":
                    await self._gateway.delete(path)
                    stopped.append(job_id)
            except RequestFailed as error:
                if error.status != 404:
                    raise
        return stopped

    async def _submit(self, render: Render, key: str) -> Json:
        return await _with_grace(self._send(render, key), asyncio.Event())

    async def _send(self, render: Render, key: str) -> Json:
        fields = render.fields | {"metadata": render.fields["metadata"] | {LABEL: self._run_id}}
        post = partial(self._gateway.call, "POST", "/v1/videos", headers={"Idempotency-Key": key})
        with ExitStack() as opened:
            uploads = {}
            for name, path in render.files.items():
                if name in UPLOADS:
                    uploads[name] = (label_of(path), opened.enter_context(path.open("rb")))
                else:
                    content = base64.b64encode(await asyncio.to_thread(path.read_bytes)).decode()
                    fields[name] = f"data:application/octet-stream;base64,{content}"
            if not uploads:
                return await post(json=fields)
            form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
            return await post(data=form, files=uploads)

    async def _follow(self, job_id: str, show: Callable[[Json], None]) -> Json:
        """The job as the stream left it. If that broke off, the next one goes on, or is refused with the cause."""
        async with aclosing(self._gateway.events(f"/v1/videos/{job_id}/events")) as events:
            show(job := await anext(events))
            try:
                async for job in events:
                    show(job)
            except RequestFailed:
                await asyncio.sleep(RECONNECT_SECONDS)
        return job

    async def _download(self, job: Json, output: Path) -> None:
        async with self._gateway.open("GET", f"/v1/videos/{job['id']}/content") as response:
            with replacing(output) as file:
                async for chunk in response.aiter_bytes():
                    file.write(chunk)

    async def _fetch_images(self, render: Render, key: str | None, show: Callable[[Json], None]) -> list[Json]:
        request = {"json": render.fields | {"stream": True}, "headers": {"Idempotency-Key": key} if key else {}}
        has_job = asyncio.Event()

        async def fetch() -> list[Json]:
            async with self._gateway.open("POST", "/v1/images/generations", **request) as response:
                job_id = response.headers["X-Video-Id"]
                if key:
                    show({"id": job_id})
                has_job.set()
                try:
                    return [event async for event in events_in(response) if event["type"].endswith(".completed")]
                except RequestFailed as error:
                    # A failed job would hold the key, and no later run could try again.
                    if key and not isinstance(error, Unreachable) and error.code not in TRANSIENT:
                        await self._gateway.delete(f"/v1/images/{job_id}")
                    raise

        return await _with_grace(fetch(), has_job)

    async def _images(self, render: Render, output: Path, key: str | None, show: Callable[[Json], None]) -> Json:
        images = await self._gateway.retrying(self._fetch_images, render, key, show)
        files = numbered(output, render.count)[: len(images)]  # With best_of, takes that failed can leave fewer than n.
        for image, path in zip(images, files, strict=True):
            await asyncio.to_thread(save, path, base64.b64decode(image["b64_json"]))
        each = [{name: image.get(name) for name in ("seed", "score", "revised_prompt")} for image in images]
        found = {"job": images[0].get("id"), "files": files}
        return _report(images[0]) | found | ({"pictures": each} if len(each) > 1 else {})


async def _with_grace(request: Coroutine[Any, Any, Result], has_job: asyncio.Event) -> Result:
    """The gateway makes a job of a request that it has read, so a cancellation waits until that job can be found."""
    sending = asyncio.create_task(request)
    sending.add_done_callback(lambda _: has_job.set())
    try:
        return await asyncio.shield(sending)
    except asyncio.CancelledError:
        with suppress(TimeoutError):
            async with asyncio.timeout(SUBMIT_GRACE_SECONDS):
                await has_job.wait()
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)
        raise


def actions_beside(video: Path) -> Path:
    return video.with_suffix(".actions.json")


def _report(result: Json) -> Json:
    # Signed URLs expire, and open the video to whoever reads them.
    takes = result.get("candidates") or []
    candidates = [{name: value for name, value in take.items() if not name.endswith("url")} for take in takes]
    provenance = {name: result[name] for name in PROVENANCE if result.get(name) is not None}
    return {name: result.get(name) for name in REPORTED} | provenance | {"candidates": candidates}
