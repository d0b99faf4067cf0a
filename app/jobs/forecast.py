"""When each unfinished job will be done, by the paces that were measured."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from storage.paces import Pace, work_class
from storage.records import Waiting


@dataclass(frozen=True)
class Outlook:
    queue_position: int | None = None
    eta_seconds: float | None = None


def forecast(queue: Sequence[Waiting], paces: Sequence[Pace]) -> dict[str, Outlook]:
    """While jobs wait, every worker is busy, so there are as many workers as jobs that have an engine."""
    running = {job.id: _seconds_left(job, paces) for job in queue if job.status == "in_progress"}
    outlooks = {job_id: Outlook(None, _shown(seconds, paces)) for job_id, seconds in running.items()}
    encoding = {job.id for job in queue if job.stage == "encoding" and job.steps_left <= 0}
    free_at = sorted(seconds for job_id, seconds in running.items() if job_id not in encoding) or [0.0]
    for position, job in enumerate((job for job in queue if job.status == "queued"), start=1):
        done_at = free_at[0] + _seconds_left(job, paces)
        heapq.heapreplace(free_at, done_at)
        outlooks[job.id] = Outlook(position, _shown(done_at, paces))
    return outlooks


def _seconds_left(job: Waiting, paces: Sequence[Pace]) -> float:
    own_class = work_class(job.step_work)
    nearest = sorted(paces, key=lambda pace: abs(pace.work_class - own_class))
    other_rate = next((pace.other_rate for pace in nearest if pace.other_rate is not None), 0)
    return job.step_work * (max(0, job.steps_left) * nearest[0].step_rate + other_rate) if paces else 0


def _shown(seconds: float, paces: Sequence[Pace]) -> float | None:
    return round(seconds, 1) if paces else None
