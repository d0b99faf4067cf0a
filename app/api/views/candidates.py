"""A loop's takes as the routes show them."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel

from storage.records import Job, Status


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
    return [_candidate(job, take, link) for take in takes] if job.loop and job.loop["best_of"] else []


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
