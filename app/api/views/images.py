"""Images and their jobs, as the routes show them."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from app.api.views.results import Page, PageQuery
from app.api.views.videos import Candidate, JobError, candidates_of, stage_of
from app.jobs.forecast import Snapshot
from app.schemas.fields import Record
from engines.generator.request import GenerationRequest, ImageFormat, Quality
from storage.records import Job, Status


class ImageQuery(PageQuery):
    after: Annotated[str, Field(pattern=r"^image_[0-9a-f]+$")] | None = None


class Image(BaseModel):
    seed: int
    b64_json: str | None = None
    url: str | None = None
    revised_prompt: str | None = None
    score: float | None = None
    min_score_met: bool | None = None


class Images(BaseModel):
    id: str | None = None
    created: int
    model: str
    size: str
    output_format: ImageFormat
    warnings: list[str]
    revision: str | None = None
    guardrails: bool | None = None
    quality: Literal["draft"] | None = None
    approximations: list[str] | None = None
    stage_durations: dict[str, float]
    data: list[Image]
    candidates: list[Candidate] | None = None
    reasoner: str | None = None


def links_to(job: Job, link: Callable[..., str]) -> list[dict[str, Any]]:
    return [{"url": link(f"/v1/images/{job.id}/content/{index}")} for index in range(len(job.outputs))]


def images_of(job: Job, candidates: Sequence[Candidate], contents: Sequence[dict[str, Any]]) -> list[Image]:
    """Of a completed job. `contents` has the url or the b64_json of each."""
    scores = {take.seed: take.score for take in candidates}
    return [
        Image(
            seed=seed,
            score=scores.get(seed),
            min_score_met=job.refinement.accepts(scores.get(seed)) if job.refinement else None,
            revised_prompt=job.result.get("revised_prompt"),
            **content,
        )
        for seed, content in zip(job.seeds, contents, strict=True)
    ]


class ImageJob(Record):
    object: Literal["image"] = "image"
    model: str
    status: Status
    stage: str
    progress: int
    queue_position: int | None
    eta_seconds: float | None
    created_at: int
    completed_at: int | None
    expires_at: int | None
    error: JobError | None
    warnings: list[str]
    data: list[Image]
    thumbnail_url: str | None
    candidates: list[Candidate]
    prompt: str
    revised_prompt: str | None
    width: int
    height: int
    num_inference_steps: int
    seed: int
    quality: Quality
    output_format: ImageFormat

    @classmethod
    def of(cls, snapshot: Snapshot, link: Callable[..., str]) -> "ImageJob":
        job = snapshot.job
        candidates = candidates_of(job, snapshot.takes, link)
        data = images_of(job, candidates, links_to(job, link)) if job.status == "completed" else []
        return cls(
            **GenerationRequest.model_validate(job.request).model_dump(include=set(cls.model_fields)),
            id=job.id,
            model=job.model,
            status=job.status,
            stage=stage_of(job),
            progress=job.progress,
            queue_position=snapshot.outlook.queue_position,
            eta_seconds=snapshot.outlook.eta_seconds,
            created_at=int(job.created_at),
            completed_at=int(job.finished_at) if job.finished_at else None,
            expires_at=math.ceil(job.expires_at) if job.expires_at else None,
            error=JobError.of(job),
            warnings=job.warnings,
            data=data,
            thumbnail_url=data[0].url if data else None,
            candidates=candidates,
            revised_prompt=job.result.get("revised_prompt"),
        )


class ImageJobPage(Page[ImageJob]):
    pass
