"""What is recorded of a job."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

import sqlalchemy as sa

from storage.paging import new_id

Kind = Literal["video", "image"]
Status = Literal["queued", "in_progress", "completed", "failed"]


@dataclass(frozen=True)
class Output:
    key: str
    media_type: str
    size: int


@dataclass(frozen=True, kw_only=True)
class NewJob:
    id: str
    kind: Kind
    model: str
    request: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    steps: int = 0
    step_work: int = 0
    metadata: dict[str, str] = field(default_factory=dict)
    source_id: str | None = None
    callback_url: str | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None
    """Of what the client sent with its key."""
    keep_seconds: float | None = None
    """From its end."""
    owner: str = ""
    loop: dict[str, Any] | None = None
    """What a gateway does around its renders, which are then takes."""
    parent_id: str | None = None
    """Of a take's loop."""

    @property
    def inputs_id(self) -> str:
        """Takes share their loop's files."""
        return self.parent_id or self.id


@dataclass(frozen=True, kw_only=True)
class Job(NewJob):
    status: Status
    priority: int
    sequence: int
    stage: str | None
    steps_done: int
    timings: dict[str, float]
    result: dict[str, Any]
    """What only the worker can know."""
    outputs: list[Output]
    error_code: str | None
    error_message: str | None
    attempts: int
    """The starts that did not end in an orderly stop."""
    starts: int
    """Tells the worker that holds the job from those that held it before."""
    worker: str | None
    expires_at: float | None
    created_at: float
    finished_at: float | None
    callback: dict[str, Any]
    verdict: dict[str, Any] | None
    wakes: int
    """How often a loop was given something to do since it last rested."""

    @property
    def progress(self) -> int:
        return 100 if self.status == "completed" else min(99, 99 * self.steps_done // max(1, self.steps))

    @property
    def seeds(self) -> list[int]:
        """Of its outputs."""
        first = self.request["seed"]
        return list(self.result.get("seeds") or range(first, first + self.request["n"]))

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")

    @classmethod
    def of(cls, row: sa.Row[Any]) -> "Job":
        values: dict[str, Any] = {field.name: getattr(row, field.name) for field in fields(cls)}
        values["outputs"] = [Output(**output) for output in row.outputs]
        return cls(**values)


@dataclass(frozen=True)
class Progress:
    stage: str | None
    steps_done: int
    timings: dict[str, float]
    warnings: list[str]
    result: dict[str, Any]


@dataclass(frozen=True)
class Waiting:
    """An unfinished job, as far as it holds others up."""

    id: str
    status: Status
    steps_left: int
    step_work: int
    stage: str | None = None
    priority: int = 0
    sequence: int = 0

    @classmethod
    def of(cls, job: Job) -> "Waiting":
        return cls(job.id, job.status, job.steps - job.steps_done, job.step_work, job.stage, job.priority, job.sequence)

    @property
    def place(self) -> tuple[int, int]:
        """Lower ones run first."""
        return self.priority, self.sequence


@dataclass(frozen=True)
class Load:
    """Queued jobs of one size, summed up."""

    step_work: int
    jobs: int
    steps: int


def stored_key(owner: str, idempotency_key: str) -> str:
    """Each owner has keys of its own."""
    return f"{owner} {idempotency_key}" if owner else idempotency_key


def new_job_id(kind: Kind) -> str:
    return new_id(f"{kind}_")
