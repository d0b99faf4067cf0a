"""An analysis's windows and findings, as routes and webhooks show them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from pydantic import Field
from pydantic_core import from_json

from app.access.links import Links
from app.analysis.request import AnalysisRequest
from app.core.outages import retry_in_thread
from app.jobs.webhooks import Event
from app.schemas.fields import Record
from storage import analyses
from storage.analyses import AnalysisStore, Window
from storage.records import Delivery, Job


class Span(Record):
    video: str = Field(description="The video's name: the one it was given, or its file name, id or URL.")
    video_index: int = Field(description="Its place in `videos`.")
    start: float | None = Field(description="In seconds from the video's start. Null if it could not be read.")
    end: float | None
    started_at: float | None = Field(description="For a camera, `start` as a Unix time.")
    ended_at: float | None


def _span(item: Window | analyses.Finding, clock: float | None) -> dict[str, Any]:
    started_at, ended_at = (clock and round(clock + (seconds or 0), 3) for seconds in (item.start, item.end))
    times = {"start": item.start, "end": item.end, "started_at": started_at, "ended_at": ended_at}
    return {"video": item.name, "video_index": item.video, **times}


class Row(Span):
    object: Literal["analysis.result"] = "analysis.result"
    answer: Any = Field(description="Text, or JSON where there is a schema. With `find`, what this window found.")
    reasoning: str | None
    finish_reason: str | None
    media: list[dict[str, Any]]
    warnings: list[str]
    error: dict[str, str] | None

    @classmethod
    def of(cls, window: Window, request: AnalysisRequest) -> "Row":
        outcome = window.outcome
        assert outcome
        is_json = outcome.answer is not None and request.answer_schema is not None
        answer = from_json(outcome.answer or "") if is_json else outcome.answer
        return cls(**vars(outcome) | _span(window, outcome.clock) | {"id": f"window_{window.number}", "answer": answer})


class Finding(Span):
    object: Literal["analysis.finding"] = "analysis.finding"
    event: str
    thumbnail_url: str

    @classmethod
    def of(cls, found: analyses.Finding, request: AnalysisRequest, link: Callable[[str], str]) -> "Finding":
        assert request.find
        name = f"finding_{found.number}"
        url = link(f"/v1/analyses/{found.job_id}/findings/{name}/thumbnail")
        return cls(id=name, event=request.find[found.event], thumbnail_url=url, **_span(found, found.clock))


async def finding_event(store: AnalysisStore, links: Links, job: Job, number: int) -> Event | None:
    """None for one that has since been merged into another."""
    if (found := await retry_in_thread(store.finding, job, number)) is None:
        return None
    request = AnalysisRequest.model_validate(job.request)
    shown = Finding.of(found, request, partial(links.under, request.reached_at, math.inf))
    data = {"id": job.id, "finding": shown.model_dump(mode="json")}
    return Event(f"{job.id}_{number}", "analysis.finding", found.found_at, data, Delivery(**found.callback))
