"""Takes an order to the gateway and brings back its files."""

import asyncio
import base64
import json
from collections.abc import Callable
from contextlib import ExitStack, aclosing
from functools import partial
from pathlib import Path

from app.client.gateway import Gateway, Json, RequestFailed, label_of
from app.client.orders import LABEL, UPLOADS, Order
from app.client.retries import Patience
from app.client.saving import replacing, save

FIRST_POLL_SECONDS = 0.05
LONGEST_POLL_SECONDS = 1
SUBMIT_GRACE_SECONDS = 5
REPORTED = ("model", "seed", "size", "num_frames", "fps", "revised_prompt", "score", "action", "warnings")


class Renderer:
    def __init__(self, gateway: Gateway, patiently: Patience, run_id: str) -> None:
        self._gateway = gateway
        self._patiently = patiently
        self._run_id = run_id

    async def render(self, order: Order, output: Path, key: str, show: Callable[[Json], None]) -> Json:
        """What there is to know about the result. `show` gets a video's job each time it is read."""
        if order.kind == "image":
            return await self._images(order, output)
        job = await self._finished(await self._job_for(order, key), show)
        await self._patiently(partial(self._download, job, output))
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
            for job in await self._gateway.listed("/v1/videos", query):
                await self._gateway.delete(f"/v1/videos/{job['id']}")
                stopped.append(job["id"])
        return stopped

    async def _job_for(self, order: Order, key: str) -> Json:
        submit = partial(self._submit, order, key)
        job = await self._patiently(submit)
        if job["status"] == "failed":  # An earlier run's, which holds the key for as long as it exists.
            await self._patiently(partial(self._gateway.delete, f"/v1/videos/{job['id']}"))
            job = await self._patiently(submit)
        return job

    async def _submit(self, order: Order, key: str) -> Json:
        sending = asyncio.ensure_future(self._send(order, key))
        try:
            return await asyncio.shield(sending)
        except asyncio.CancelledError:
            # The gateway makes a job of a request that it has read, and `cancel` must not come before that.
            await asyncio.wait([sending], timeout=SUBMIT_GRACE_SECONDS)
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
            raise

    async def _send(self, order: Order, key: str) -> Json:
        fields = order.fields | {"metadata": order.fields["metadata"] | {LABEL: self._run_id}}
        post = partial(self._gateway.call, "POST", "/v1/videos", headers={"Idempotency-Key": key})
        with ExitStack() as opened:
            uploads = {}
            for name, path in order.files.items():
                if name in UPLOADS:
                    uploads[name] = (label_of(path), opened.enter_context(path.open("rb")))
                else:
                    fields[name] = await asyncio.to_thread(_as_data_url, path)
            if not uploads:
                return await post(json=fields)
            form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
            return await post(data=form, files=uploads)

    async def _finished(self, job: Json, show: Callable[[Json], None]) -> Json:
        pause = FIRST_POLL_SECONDS
        show(job)
        while job["status"] not in ("completed", "failed"):
            await asyncio.sleep(pause)
            pause = min(1.3 * pause, LONGEST_POLL_SECONDS)
            show(job := await self._patiently(partial(self._gateway.call, "GET", f"/v1/videos/{job['id']}")))
        if job["error"]:
            raise RequestFailed(job["error"]["message"], job["error"]["code"])
        return job

    async def _download(self, job: Json, output: Path) -> None:
        async with self._gateway.open("GET", f"/v1/videos/{job['id']}/content") as response:
            with replacing(output) as file:
                async for chunk in response.aiter_bytes():
                    file.write(chunk)

    async def _images(self, order: Order, output: Path) -> Json:
        async def fetch() -> list[Json]:
            # With no key the job ends with its connection, however this process dies. No route lists image jobs.
            async with aclosing(self._gateway.events("/v1/images/generations", order.fields)) as events:
                return [event async for event in events]

        images = await self._patiently(fetch)
        files = order.targets(output)[: len(images)]  # With best_of, takes that failed can leave fewer than n.
        for image, path in zip(images, files, strict=True):
            await asyncio.to_thread(save, path, base64.b64decode(image["b64_json"]))
        each = [{name: image.get(name) for name in ("seed", "score", "revised_prompt")} for image in images]
        return _report(images[0]) | {"files": files} | ({"pictures": each} if len(each) > 1 else {})


def actions_beside(video: Path) -> Path:
    return video.with_suffix(".actions.json")


def _as_data_url(path: Path) -> str:
    return f"data:application/octet-stream;base64,{base64.b64encode(path.read_bytes()).decode()}"


def _report(result: Json) -> Json:
    # Signed URLs expire, and open the video to whoever reads them.
    candidates = [
        {name: value for name, value in candidate.items() if not name.endswith("url")}
        for candidate in result.get("candidates") or []
    ]
    return {name: result.get(name) for name in REPORTED} | {"candidates": candidates}
