"""What the video and image routes answer."""

from typing import Generic, Literal, Self, TypeVar

from pydantic import BaseModel, JsonValue

from engines.generator.request import GenerationRequest, ImageFormat
from storage.jobs import Job, Status


class Record(BaseModel):
    id: str


Item = TypeVar("Item", bound=Record)


class JobError(BaseModel):
    code: str
    message: str


class Video(Record):
    object: Literal["video"] = "video"
    model: str
    status: Status
    progress: int
    created_at: int
    completed_at: int | None
    expires_at: int | None = None
    remixed_from_video_id: str | None = None
    error: JobError | None
    url: str | None
    warnings: list[str]
    prompt: str
    negative_prompt: str
    size: str
    width: int
    height: int
    seconds: str
    num_frames: int
    fps: float
    num_inference_steps: int
    guidance_scale: float
    flow_shift: float
    seed: int
    extra_params: dict[str, JsonValue]

    @classmethod
    def of(cls, job: Job, content_url: str) -> "Video":
        request = GenerationRequest.model_validate(job.request)
        completed = job.status == "completed"
        return cls(
            id=job.id,
            model=job.model,
            status=job.status,
            progress=100 if completed else 0,
            created_at=int(job.created_at),
            completed_at=None if job.finished_at is None else int(job.finished_at),
            error=JobError(code=job.error_code, message=job.error_message or "") if job.error_code else None,
            url=content_url if completed else None,
            warnings=job.warnings,
            size=request.size,
            seconds=f"{round(request.num_frames / request.fps, 3):g}",
            **request.model_dump(include=set(cls.model_fields)),
        )


class Page(BaseModel, Generic[Item]):
    object: Literal["list"] = "list"
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool

    @classmethod
    def of(cls, items: list[Item], limit: int) -> Self:
        """`items` holds one more than `limit` if there are more."""
        data = items[:limit]
        first, last = (data[0].id, data[-1].id) if data else (None, None)
        return cls(data=data, first_id=first, last_id=last, has_more=len(items) > limit)


class VideoPage(Page[Video]):
    pass


class Deleted(BaseModel):
    id: str
    object: Literal["video.deleted", "image.deleted", "file"]
    deleted: bool = True


class Picture(BaseModel):
    seed: int
    b64_json: str | None = None
    url: str | None = None


class Pictures(BaseModel):
    id: str | None = None
    created: int
    model: str
    size: str
    output_format: ImageFormat
    warnings: list[str]
    data: list[Picture]
