"""The analyze command: finds or makes the job, follows it, and writes its results."""

import asyncio
import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.analysis.request import check_options
from app.client.analyze.videos import Video, entries_for
from app.client.ask.question import read_prompts, response_format
from app.client.fields import named, typed
from app.client.gateway import Gateway, Json, RequestFailed, run_command
from app.client.output import print_json, progress_bars, replacing, require_writable, say
from app.config.settings import SettingsError, as_settings_error
from app.schemas.analyses import AnalysisBody
from engines.base.validation import validate

ROUTE = "/v1/analyses"
SUFFIXES = (".jsonl", ".csv", ".vtt")
# The label in a job's metadata by which a second run finds it.
RUN = "analyze"
MOST_ERRORS_SHOWN = 10


def request_of(
    given: Iterable[tuple[str, Any]],
    question: str | None,
    find: Sequence[str],
    prompt: Path | None,
    schema: Path | None,
) -> Json:
    """All but its videos. Mistakes are found now, and not after the uploads."""
    if find and (question or prompt or schema):
        raise SettingsError("--find takes the place of --question, --prompt and --schema. Remove one.")
    if not (find or question or prompt):
        raise SettingsError("There is nothing to ask. Pass --question or --find.")
    own = (
        {"find": list(find)}
        if find
        else dict(zip(("system_prompt", "question"), read_prompts(prompt, question), strict=True))
    )
    with as_settings_error("Bad flag: "):
        request = typed(named([*given, *own.items(), *response_format(schema).items()]), AnalysisBody)
        if "videos" in request or "video" in request:
            raise SettingsError("Name the videos as arguments, and not with --set.")
        body = validate(AnalysisBody, request | {"videos": []})
        check_options(body)
    # As they were read, so that 30s and 30 are the same job.
    return dict(body.model_dump(mode="json", include=set(request), by_alias=True, exclude_unset=True))


@dataclass
class Analyze:
    request: Json
    videos: Sequence[Video]
    output: Path | None
    again: bool
    cancel: bool

    def __post_init__(self) -> None:
        self._listing = "findings" if "find" in self.request else "results"
        self._last_printed: str | None = None

    def run(self, url: str, key: str | None) -> bool:
        """Says whether every window was answered."""
        if self.output:
            if self.output.suffix.lower() not in SUFFIXES:
                raise SettingsError(f"--output should end in {', '.join(SUFFIXES)}, which says its format.")
            require_writable(self.output)
            if self.output.suffix.lower() == ".vtt" and len(self.videos) > 1:
                say("Warning: subtitles belong to one video. Each cue in this file names its own.")
        return run_command(url, key, self._run)

    async def _run(self, gateway: Gateway) -> bool:
        job = await self._job(gateway)
        path = f"{ROUTE}/{job['id']}"
        if self.cancel:
            job = await gateway.retrying(gateway.call, "POST", f"{path}/cancel")
        try:
            job = await gateway.retrying(self._follow, gateway, path)
        except asyncio.CancelledError:
            say(f"{job['id']} goes on. Run the command again to follow it, or with --cancel to stop it.")
            if job["live"]:  # It has no other end.
                with suppress(RequestFailed):
                    await self._write(gateway, path)
            raise
        await gateway.retrying(self._write, gateway, path)
        await gateway.retrying(self._report, gateway, path, job)
        if job["error"] and not self.cancel:
            raise RequestFailed(job["error"]["message"])
        return self.cancel or not job["windows"]["failed"]

    async def _job(self, gateway: Gateway) -> Json:
        await gateway.models()
        asked = [self.request, [video.identity for video in self.videos]]
        run = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:32]
        uploads = {"purpose": f"analyze-{run}"}
        listed = await gateway.retrying(gateway.call, "GET", ROUTE, params={f"metadata[{RUN}]": run, "limit": 1})
        job: Json | None = next(iter(listed["data"]), None)
        if job is None and self.cancel:
            raise RequestFailed(
                "There is no job for these videos and flags. Add --cancel to the command as it was run."
            )
        if job is None or self.again or (job["status"] == "failed" and not self.cancel):
            body = self.request | {"videos": await entries_for(gateway, self.videos, uploads["purpose"])}
            body["metadata"] = self.request.get("metadata", {}) | {RUN: run}
            # It names the job that this one follows, so that a retry finds this one.
            key = hashlib.sha256(json.dumps([body, job and job["id"]]).encode()).hexdigest()
            job = await gateway.retrying(gateway.call, "POST", ROUTE, json=body, headers={"Idempotency-Key": key})
            say(f"Started {job['id']}.")
        else:
            say(f"Following {job['id']}, which this command started before.")
        await gateway.retrying(gateway.delete_all, "/v1/files", uploads)  # The job has copies.
        return job

    async def _follow(self, gateway: Gateway, path: str) -> Json:
        job: Json = {}
        with progress_bars() as bars:
            bar = bars.add_task("Analysing", total=100, detail="")
            async with aclosing(gateway.events(f"{path}/events")) as events:
                async for event in events:
                    if event["object"] != "analysis":
                        continue
                    for warning in [line for line in event["warnings"] if line not in job.get("warnings", ())]:
                        say(f"Warning: {warning}")
                    job, left = event, f", about {event['eta_seconds']:.0f} s left" if event["eta_seconds"] else ""
                    total = None if job["live"] else 100
                    bars.update(bar, total=total, completed=job["progress"], detail=_counted(job) + left)
                    # A finding in a file may still grow, and nobody waits for it as for a camera's.
                    if not self.output and (job["live"] or self._listing == "results"):
                        await self._write(gateway, path)
        return job

    async def _write(self, gateway: Gateway, path: str) -> None:
        query = {"format": self.output.suffix.lower().removeprefix(".") if self.output else "jsonl"}
        query |= {"after": self._last_printed} if self._last_printed else {}
        async with gateway.open("GET", f"{path}/{self._listing}", params=query) as response:
            if self.output:
                with replacing(self.output) as file:
                    async for chunk in response.aiter_bytes():
                        file.write(chunk)
            else:
                async for line in response.aiter_lines():
                    print_json(item := json.loads(line))
                    self._last_printed = item["id"]

    async def _report(self, gateway: Gateway, path: str, job: Json) -> None:
        shown, warned = 0, False
        async with gateway.open("GET", f"{path}/results", params={"format": "jsonl"}) as response:
            async for line in response.aiter_lines():
                row = json.loads(line)
                where = row["video"] if row["start"] is None else f"{row['video']} {row['start']:g}-{row['end']:g} s"
                if row["error"] and (shown := shown + 1) <= MOST_ERRORS_SHOWN:
                    say(f"Failed: {where}: {row['error']['message']}")
                if row["warnings"] and not warned:
                    warned = True
                    say(f"Warning, the first of those in the rows: {where}: {row['warnings'][0]}")
        say(f"{_counted(job)}." + (f" The {self._listing} are in {self.output}." if self.output else ""))


def _counted(job: Json) -> str:
    windows = job["windows"]
    failed = f", {windows['failed']:,} failed" if windows["failed"] else ""
    return f"{windows['completed']:,} of {windows['total']:,} windows answered{failed}"
