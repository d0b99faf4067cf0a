"""What is recorded of a job. Ids sort by age, so that one still marks a place in a list after its record is deleted."""

import re
import secrets
import time
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict

Kind = Literal["video", "image", "analysis"]
Status = Literal["queued", "in_progress", "completed", "failed"]
Priority = Literal["low", "normal", "high"]
PRIORITIES: tuple[Priority, ...] = ("low", "normal", "high")
CANCELLED = "cancelled"
ID_PREFIXES = ("video_", "image_", "analysis_", "file-", "resp_")
# Begins the names of the blobs that hold an analysis's videos.
FOOTAGE = "video-"


@dataclass(frozen=True)
class Output:
    key: str
    media_type: str
    size: int


class Refinement(BaseModel):
    """What a reasoner does around a job's renders, or takes. A stored format: add fields with defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reasoner: str
    enhance_prompt: bool = False
    best_of: int | None = None
    min_score: float | None = None
    criteria: str | None = None

    def accepts(self, score: float | None) -> bool | None:
        """None where no min_score was asked for."""
        return None if self.min_score is None else score is not None and score >= self.min_score


@dataclass(frozen=True)
class Delivery:
    """How far a job's webhook has got."""

    status: Literal["pending", "delivered", "abandoned"] = "pending"
    attempts: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Footage:
    """One of an analysis's videos."""

    number: int
    name: str
    source: dict[str, Any]
    """The fields of its part in a chat, or an `error`. A camera's URL has its password."""


@dataclass(frozen=True, kw_only=True)
class NewJob:
    id: str
    kind: Kind
    model: str
    request: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    steps: int = 0
    """Of an analysis, its windows."""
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
    urgency: int = 1
    """The place of its priority in PRIORITIES."""
    refinement: Refinement | None = None
    parent_id: str | None = None
    """Of a take's refinement."""
    awaited_by: str | None = None
    """The executor of the gateway whose open connection is the only way to its result."""

    @property
    def inputs_id(self) -> str:
        """Takes share their refinement's files."""
        return self.parent_id or self.id


@dataclass(frozen=True, kw_only=True)
class Job(NewJob):
    status: Status
    priority: int
    """DBOS's word for its place in the queue."""
    overtakes_left: int
    sequence: int
    stage: str | None
    steps_done: int
    saved_steps: int
    """Those that its saved state has. Of an analysis, the videos that it still keeps."""
    rest_done: float
    """The share that is done of all its work but the steps."""
    previews_asked: int
    timings: dict[str, float]
    result: dict[str, Any]
    """What only the worker can know."""
    outputs: list[Output]
    error_code: str | None
    error_message: str | None
    attempts: int
    """How often its process has died on it, with one more while it is being worked on."""
    expires_at: float | None
    created_at: float
    finished_at: float | None
    callback: Delivery
    verdict: dict[str, Any] | None

    @property
    def share_done(self) -> float:
        """The steps and the rest count by their shares of the time."""
        share: float = self.result.get("step_share", 1)
        return share * self.steps_done / max(1, self.steps) + (1 - share) * self.rest_done

    @property
    def progress(self) -> int:
        return 100 if self.status == "completed" else min(99, int(99 * self.share_done))

    @property
    def state_key(self) -> str:
        return f"{self.id}/state"

    @property
    def preview_key(self) -> str:
        return f"{self.id}/preview.webp"

    def partial_key(self, index: int) -> str:
        return f"{self.id}/partial-{index}"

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
        values["refinement"] = row.refinement and Refinement(**row.refinement)
        values["callback"] = Delivery(**row.callback)
        return cls(**values)


def stored_key(owner: str, idempotency_key: str) -> str:
    """Each owner has keys of its own."""
    return f"{owner} {idempotency_key}" if owner else idempotency_key


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(12)}"


def new_job_id(kind: Kind) -> str:
    return new_id(f"{kind}_")


def age_of(record_id: str) -> float | None:
    """In seconds, or None for what is no id."""
    found = re.fullmatch(f"(?:{'|'.join(ID_PREFIXES)})([0-9a-f]{{16}})[0-9a-f]{{24}}", record_id)
    return time.time() - int(found[1], 16) / 1e9 if found else None
