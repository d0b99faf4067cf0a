"""A video job as the routes show it."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.api.views.results import Page, PageQuery
from app.jobs.forecast import Snapshot
from app.schemas.fields import Record
from app.schemas.generation import Metadata
from engines.generator.request import GenerationRequest, Lora, Mode, Quality, Shape
from storage.records import PRIORITIES, Job, Priority, Status


class VideoQuery(PageQuery):
    after: Annotated[str, Field(pattern=r"^video_[0-9a-f]+$")] | None = None
    metadata: Metadata = Field({}, description="As metadata[name]=value. A job must match them all.")


class Action(BaseModel):
    data: list[list[float]]
    shape: tuple[int, int]
    dtype: Literal["float32"] = "float32"
    raw_action_dim: int
    action_mode: str
    domain_id: int


class Callback(BaseModel):
    url: str
    status: Literal["pending", "delivered", "abandoned"] = "pending"
    attempts: int = 0
    error: str | None = None


class JobError(BaseModel):
    code: str
    message: str

    @classmethod
    def of(cls, job: Job) -> "JobError | None":
        return cls(code=job.error_code, message=job.error_message or "") if job.error_code else None


class Candidate(BaseModel):
    id: str
    seed: int
    status: Status
    progress: int
    score: float | None = None
    scores: dict[str, float] | None = None
    reason: str | None = None
    winner: bool
    url: str | None = None
    thumbnail_url: str | None = None
    error: JobError | None


def candidates_of(job: Job, takes: Sequence[Job], link: Callable[..., str] | None) -> list[Candidate]:
    """With no `link`, they are about to be deleted."""
    return [_candidate(job, take, link) for take in takes] if job.refinement and job.refinement.best_of else []


def _candidate(job: Job, take: Job, link: Callable[..., str] | None) -> Candidate:
    verdict, urls = dict(take.verdict or {}), {}
    cause = verdict.pop("error", None)
    if link and take.status == "completed" and take.kind == "image":
        urls = {"url": link(f"/v1/images/{take.id}/content/0")}
    elif link and take.status == "completed":
        content = f"/v1/videos/{take.id}/content"
        urls = {"url": link(content), "thumbnail_url": link(content, variant="thumbnail")}
    return Candidate(
        id=take.id,
        seed=take.request["seed"],
        status=take.status,
        progress=take.progress,
        winner=take.id in job.result.get("winners", ()),
        error=JobError(code="judging_failed", message=cause) if cause else JobError.of(take),
        **verdict,
        **urls,
    )


class Video(Record):
    """The options of its mode stand at the top level too."""

    model_config = ConfigDict(extra="allow")

    object: Literal["video"] = "video"
    model: str
    revision: str | None = None
    status: Status
    stage: str
    priority: Priority
    progress: int
    steps_done: int
    resumed_from_step: int | None
    queue_position: int | None
    eta_seconds: float | None
    stage_durations: dict[str, float]
    inference_time_s: float | None
    created_at: int
    completed_at: int | None
    expires_at: int | None = None
    remixed_from_video_id: str | None
    source_frames: int | None
    error: JobError | None
    url: str | None
    thumbnail_url: str | None
    spritesheet_url: str | None
    preview_url: str | None
    events_url: str
    media_type: Literal["video/mp4"] = "video/mp4"
    file_name: str | None
    warnings: list[str]
    metadata: dict[str, str]
    callback: Callback | None
    action: Action | None
    revised_prompt: str | None
    score: float | None
    min_score_met: bool | None
    candidates: list[Candidate]
    enhance_prompt: bool = False
    best_of: int | None = None
    min_score: float | None = None
    criteria: str | None = None
    reasoner: str | None = None

    mode: Mode
    prompt: str
    negative_prompt: str
    size: str
    width: int
    height: int
    seconds: str
    duration_s: float
    num_frames: int
    fps: float
    num_inference_steps: int
    guidance_scale: float
    flow_shift: float
    seed: int
    lora: Lora | None
    guardrails: bool | None
    quality: Quality
    approximations: list[str] | None = Field(None, description="The lossy accelerators of the worker that took it.")
    extra_params: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot, link: Callable[..., str]) -> "Video":
        """`link` makes a URL of a path and its query."""
        job, outlook = snapshot.job, snapshot.outlook
        candidates = candidates_of(job, snapshot.takes, link)
        content = f"/v1/videos/{job.id}/content"
        request = GenerationRequest.model_validate(job.request)
        shape = Shape(*job.result.get("shape", request.shape))
        completed, seconds = job.status == "completed", round(shape.num_frames / request.fps, 3)
        working = sum(spent for stage, spent in job.timings.items() if stage not in ("queued", "paused"))
        score = next((take.score for take in candidates if take.winner), (job.verdict or {}).get("score"))
        described = {
            "id": job.id,
            "model": job.model,
            "status": job.status,
            "stage": stage_of(job),
            "priority": PRIORITIES[job.urgency],
            "progress": job.progress,
            "steps_done": job.steps_done,
            "resumed_from_step": job.result.get("resumed_from_step"),
            "queue_position": outlook.queue_position,
            "eta_seconds": outlook.eta_seconds,
            "stage_durations": job.timings,
            "inference_time_s": round(working, 3) if job.finished and job.timings else None,
            "created_at": int(job.created_at),
            "completed_at": job.finished_at and int(job.finished_at),
            "remixed_from_video_id": job.source_id,
            "source_frames": request.extension and request.extension.source_frames,
            "error": JobError.of(job),
            "expires_at": job.expires_at and math.ceil(job.expires_at),
            "url": link(content) if completed else None,
            "thumbnail_url": link(content, variant="thumbnail") if completed else None,
            "spritesheet_url": link(content, variant="spritesheet") if completed else None,
            "preview_url": link(content, variant="preview") if stage_of(job) != job.status else None,
            "events_url": link(f"/v1/videos/{job.id}/events"),
            "file_name": f"{job.id}.mp4" if completed else None,
            "warnings": job.warnings,
            "metadata": job.metadata,
            "callback": job.callback_url and vars(job.callback) | {"url": job.callback_url},
            "action": _action(job, request) if completed else None,
            "revised_prompt": job.result.get("revised_prompt"),
            "score": score,
            "min_score_met": job.refinement.accepts(score) if job.refinement and completed else None,
            "candidates": candidates,
            "seed": job.seeds[0],
            "mode": request.mode,
            "size": f"{shape.width}x{shape.height}",
            "seconds": f"{seconds:g}",
            "duration_s": seconds,
        }
        found = {name: job.result[name] for name in ("revision", "guardrails", "approximations") if name in job.result}
        found |= {"guardrails": job.error_code == "content_policy_violation"} if job.status == "failed" else {}
        asked = (
            request.effective_options | request.model_dump(include=set(cls.model_fields)) | dict(job.refinement or {})
        )
        return cls.model_validate(asked | shape._asdict() | found | described)


class VideoPage(Page[Video]):
    pass


def stage_of(job: Job) -> str:
    if job.status == "in_progress":
        return job.stage or "preparing"
    return "paused" if job.stage == "paused" and not job.finished else job.status


def _action(job: Job, request: GenerationRequest) -> dict[str, Any] | None:
    rows = job.result.get("action")
    named = request.extra_params.model_dump(include={"raw_action_dim", "action_mode", "domain_id"})
    return named | {"data": rows, "shape": (len(rows), len(rows[0]))} if rows else None
