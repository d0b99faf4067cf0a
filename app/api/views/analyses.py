"""An analysis as the routes show it."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.analysis.request import AnalysisRequest
from app.analysis.results import Finding, Row
from app.api.views.exports import ExportFormat
from app.api.views.results import Page
from app.api.views.videos import Callback, JobError, VideoQuery
from app.jobs.forecast import Snapshot, expected_windows
from app.schemas.fields import LowerCase, Record
from engines.base.validation import StrictModel
from storage.analyses import Counts
from storage.records import PRIORITIES, Priority, Status

DEFAULT_LIMIT = 100


class AnalysisQuery(VideoQuery):
    after: Annotated[str, Field(pattern=r"^analysis_[0-9a-f]+$")] | None = None


class Signed(StrictModel):
    expires: str | None = Field(None, description="Of a signed URL.")
    signature: str | None = None


class EventsQuery(Signed):
    after: Annotated[str, Field(pattern=r"^finding_[0-9]{1,9}$")] | None = Field(None, description="The last one seen.")

    @property
    def number(self) -> int:
        return int(self.after.partition("_")[2]) if self.after else -1


class FindingsQuery(EventsQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] | None = Field(None, description="Default: 100, or all in a file.")
    video_index: Annotated[int, Field(ge=0, lt=2**31)] | None = Field(None, description="Only those of this video.")
    format: Annotated[Literal["json", ExportFormat], LowerCase] = Field("json", description="The others give one file.")


class ResultsQuery(FindingsQuery):
    after: Annotated[str, Field(pattern=r"^window_[0-9]{1,9}$")] | None = Field(None, description="The last one seen.")


class Windows(BaseModel):
    total: int = Field(description="It grows while the videos are measured, and for as long as a camera runs.")
    completed: int
    failed: int = Field(description="Rows with an error, which include a camera's gaps and skipped windows.")


class Analysis(Record):
    object: Literal["analysis"] = "analysis"
    model: str
    status: Status
    priority: Priority
    progress: int
    eta_seconds: float | None
    windows: Windows
    video_count: int
    live: bool
    question: str | None
    find: list[str] | None
    window: float | None = Field(description="As it was asked for. Each row has its own start and end.")
    overlap: float
    created_at: int
    completed_at: int | None
    expires_at: int | None
    error: JobError | None
    warnings: list[str]
    metadata: dict[str, str]
    callback: Callback | None
    results_url: str
    findings_url: str | None
    events_url: str

    @classmethod
    def of(cls, snapshot: Snapshot, link: Callable[[str], str]) -> "Analysis":
        job, path = snapshot.job, f"/v1/analyses/{snapshot.job.id}"
        request, counts, warnings = AnalysisRequest.model_validate(job.request), Counts(**job.result), [*job.warnings]
        if counts.outage and not job.finished:
            warnings.append(f"The camera is lost: {counts.outage}. Trying again.")
        if counts.skipped:
            warnings.append("The model is slower than the camera, so windows were skipped. Their rows say which.")
        uncut = 0 if request.is_live else request.video_count - counts.videos_cut
        share = 0 if request.is_live else job.steps_done / expected_windows(job)
        return cls(
            **request.model_dump(include={"video_count", "question", "find", "window", "overlap"}),
            id=job.id,
            model=job.model,
            status=job.status,
            priority=PRIORITIES[job.urgency],
            progress=100 if job.status == "completed" else int(99 * share),
            eta_seconds=snapshot.outlook.eta_seconds,
            windows=Windows(total=job.steps + uncut, completed=job.steps_done - counts.failed, failed=counts.failed),
            live=request.is_live,
            created_at=int(job.created_at),
            completed_at=int(job.finished_at) if job.finished_at else None,
            expires_at=math.ceil(job.expires_at) if job.expires_at else None,
            error=JobError.of(job),
            warnings=warnings,
            metadata=job.metadata,
            callback=Callback(url=job.callback_url, **vars(job.callback)) if job.callback_url else None,
            results_url=link(f"{path}/results"),
            findings_url=link(f"{path}/findings") if request.find else None,
            events_url=link(f"{path}/events"),
        )


class AnalysisPage(Page[Analysis]):
    pass


class ResultPage(Page[Row]):
    pass


class FindingPage(Page[Finding]):
    pass
