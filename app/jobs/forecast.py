"""When each unfinished job will be done, by the paces that were measured."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from storage.paces import Pace, work_class
from storage.records import Load, Waiting
from storage.stores import Stores

# So many queued jobs are played through one by one. The database sums up those behind them.
FRONT_JOBS = 16


@dataclass(frozen=True)
class Outlook:
    queue_position: int | None = None
    eta_seconds: float | None = None
    warning: str | None = None


def read_forecast(stores: Stores, model: str, asked: Sequence[Waiting]) -> dict[str, Outlook]:
    """Of the front of the queue, and of the jobs that are `asked` about. Blocks."""
    front = stores.jobs.queue_of(model, FRONT_JOBS)
    queued, behind = [job for job in front if job.status == "queued"], []
    if len(queued) == FRONT_JOBS:
        later = sorted((job for job in asked if job.place > queued[-1].place), key=lambda job: job.place)
        behind = [(stores.jobs.loads_between(model, *pair), pair[1]) for pair in pairwise([queued[-1], *later])]
    return forecast(front, stores.paces.of(model), behind)


def forecast(
    front: Sequence[Waiting], paces: Sequence[Pace], behind: Sequence[tuple[Sequence[Load], Waiting]] = ()
) -> dict[str, Outlook]:
    """While jobs wait, every worker is busy, so there are as many workers as jobs that have an engine.

    `behind` has jobs from further back, in order, each with what stands between it and the one before.
    """
    running = {job.id: _seconds_left(job, paces) for job in front if job.status == "in_progress"}
    outlooks = {job_id: Outlook(None, _shown(seconds, paces)) for job_id, seconds in running.items()}
    encoding = {job.id for job in front if job.stage == "encoding" and job.steps_left <= 0}
    free_at = sorted(seconds for job_id, seconds in running.items() if job_id not in encoding) or [0.0]
    queued = [job for job in front if job.status == "queued"]
    for position, job in enumerate(queued, start=1):
        done_at = free_at[0] + _seconds_left(job, paces)
        heapq.heapreplace(free_at, done_at)
        outlooks[job.id] = Outlook(position, _shown(done_at, paces))
    # From here on, the workers are taken to share the work evenly.
    position, starts_at = len(queued), fmean(free_at)
    for loads, job in behind:
        position += sum(load.jobs for load in loads) + 1
        starts_at += sum(_seconds_of(load, paces) for load in loads) / len(free_at)
        outlooks[job.id] = Outlook(position, _shown(starts_at + (own := _seconds_left(job, paces)), paces))
        starts_at += own / len(free_at)
    return outlooks


def _seconds_left(job: Waiting, paces: Sequence[Pace]) -> float:
    return _seconds_of(Load(job.step_work, 1, max(0, job.steps_left)), paces)


def _seconds_of(load: Load, paces: Sequence[Pace]) -> float:
    own_class = work_class(load.step_work)
    nearest = sorted(paces, key=lambda pace: abs(pace.work_class - own_class))
    other_rate = next((pace.other_rate for pace in nearest if pace.other_rate is not None), 0)
    return load.step_work * (load.steps * nearest[0].step_rate + load.jobs * other_rate) if paces else 0


def _shown(seconds: float, paces: Sequence[Pace]) -> float | None:
    return round(seconds, 1) if paces else None
