"""Where each job stands: its place in the queue, and when it will be done by the paces that were measured."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from app.planning.deployment import Deployment
from storage.analyses import Counts
from storage.queue import WINDOW_QUEUE
from storage.records import Job
from storage.schedule import Load, Pace, Schedule, Waiting, work_class
from storage.stores import Stores

# So many queued jobs are played through one by one. Behind them, the workers are taken to share the work evenly.
FRONT_JOBS = 16


class Outlook(NamedTuple):
    queue_position: int | None = None
    eta_seconds: float | None = None


@dataclass(frozen=True)
class Snapshot:
    """A job as a client sees it now."""

    job: Job
    takes: Sequence[Job]
    outlook: Outlook


class Forecaster:
    """Every call blocks."""

    def __init__(self, stores: Stores, deployment: Deployment) -> None:
        self._stores = stores
        self._catalog = deployment.catalog
        self._worker_timeout = deployment.settings.worker_timeout_seconds
        self._rendered_here = {plan.name for plan in deployment.generators if plan.fit.workers}

    def snapshots(self, jobs: Sequence[Job]) -> list[Snapshot]:
        renders = iter(self._of_renders([job for job in jobs if job.kind != "analysis"]))
        return [self._of_analysis(job) if job.kind == "analysis" else next(renders) for job in jobs]

    def _of_analysis(self, job: Job) -> Snapshot:
        is_served = job.finished or job.model in self._catalog.names_of("reasoner")
        if not (is_served or self._stores.queues.executors(WINDOW_QUEUE + job.model, self._worker_timeout)):
            stall = f"No gateway has {job.model} now, so this job waits until a reasoner has that name again."
            return Snapshot(replace(job, warnings=[*job.warnings, stall]), [], Outlook())
        ends = Counts(**job.result).ends
        if job.finished or len(ends) < 2:
            return Snapshot(job, [], Outlook())
        seconds = (expected_windows(job) - job.steps_done) * (ends[-1] - ends[0]) / (len(ends) - 1)
        return Snapshot(job, [], Outlook(None, round(seconds, 1)))

    def _of_renders(self, jobs: Sequence[Job]) -> list[Snapshot]:
        all_takes = self._stores.jobs.takes_of([job.id for job in jobs if job.refinement])
        takes: dict[str | None, list[Job]] = {job.id: [] for job in jobs}
        for take in all_takes:
            takes[take.parent_id].append(take)
        renders = [job for job in (*jobs, *all_takes) if not (job.finished or job.refinement)]
        stalls = {model: self.stall(model) for model in {job.model for job in jobs if not job.finished}}
        outlooks: dict[str, Outlook] = {}
        for model in stalls:
            outlooks |= read_forecast(self._stores.schedule, model, [job for job in renders if job.model == model])
        return [_snapshot(job, takes[job.id], outlooks, stalls.get(job.model)) for job in jobs]

    def is_served(self, model: str) -> bool:
        return model in self._catalog.names_of("generator")

    def stall(self, model: str) -> str | None:
        """Why this model's jobs do not move, if nothing is there to render them."""
        is_rendered_here = self.is_served(model) and model in self._rendered_here
        if is_rendered_here or self._stores.queues.workers(self._worker_timeout)[model]:
            return None
        if self.is_served(model):
            return f"No worker is running for {model}. This job waits until `cosmos-gateway worker` has started one."
        return (
            f"This server no longer has {model}, so this job waits until a generator has that name again. "
            "Or delete it, and submit it to a model in /v1/models."
        )


def expected_windows(analysis: Job) -> float:
    """The videos that are still to be cut are taken to be like the others."""
    cut, videos = Counts(**analysis.result).videos_cut, analysis.request["video_count"]
    return float(analysis.steps * videos / cut if cut else videos)


def _snapshot(job: Job, takes: Sequence[Job], outlooks: Mapping[str, Outlook], stall: str | None) -> Snapshot:
    if job.finished:
        return Snapshot(job, takes, Outlook())
    job, outlook = _summed_up(job, takes, outlooks) if job.refinement else (job, outlooks[job.id])
    if stall:
        job, outlook = replace(job, warnings=[*job.warnings, stall]), Outlook(outlook.queue_position)
    return Snapshot(job, takes, outlook)


def _summed_up(job: Job, takes: Sequence[Job], outlooks: Mapping[str, Outlook]) -> tuple[Job, Outlook]:
    """A refinement's status, stage and outlook follow from those of its takes."""
    running = [take for take in takes if take.status == "in_progress"]
    has_begun = job.status == "in_progress" or any(take.status != "queued" for take in takes)
    is_paused = any(take.stage == "paused" and not take.finished for take in takes)
    stage = (running[0].stage or "preparing") if running else job.stage or ("paused" if is_paused else "waiting")
    steps_done = sum(take.steps if take.finished else take.steps_done for take in takes)
    share_done = sum(take.steps * (1 if take.finished else take.share_done) for take in takes) / max(1, job.steps)
    ahead = [outlooks[take.id] for take in takes if not take.finished]
    position = min((outlook.queue_position for outlook in ahead if outlook.queue_position), default=None)
    eta = max((outlook.eta_seconds for outlook in ahead if outlook.eta_seconds is not None), default=None)
    shown = replace(job, status="in_progress" if has_begun else "queued", stage=stage, steps_done=steps_done)
    shown = replace(shown, rest_done=share_done, result=job.result | {"step_share": 0})
    return shown, Outlook(None if running else position, eta)


def read_forecast(schedule: Schedule, model: str, asked: Sequence[Job]) -> dict[str, Outlook]:
    """For unfinished renders. It takes at most four queries, however many they are."""
    front, skipped, further = schedule.front(model, FRONT_JOBS), [], []
    if len(queued := [job.place for job in front if job.status == "queued"]) == FRONT_JOBS:
        places = [(job.priority, job.sequence) for job in asked if job.status == "queued"]
        if later := [place for place in places if place > queued[-1]]:
            skipped = schedule.loads_between(model, queued[-1], min(later))
            further = schedule.stretch(model, min(later), max(later))
    found, outlooks = forecast(front, schedule.paces(model), skipped, further), {}
    for job in asked:
        position, eta = found.get(job.id, Outlook(None, 0))  # It may have moved on since it was read.
        outlooks[job.id] = Outlook((position or 1) if job.status == "queued" else None, eta)
    return outlooks


def forecast(
    front: Sequence[Waiting], paces: Sequence[Pace], skipped: Sequence[Load] = (), further: Sequence[Waiting] = ()
) -> dict[str, Outlook]:
    """While jobs wait, every worker is busy, so there are as many workers as jobs that have an engine.

    `further` is a stretch of the queue from further back, and `skipped` sums up what is between the front and that.
    """

    def outlook(position: int | None, seconds: float) -> Outlook:
        return Outlook(position, round(seconds, 1) if paces else None)

    running = {job.id: _seconds_left(job, paces) for job in front if job.status == "in_progress"}
    outlooks = {job_id: outlook(None, seconds) for job_id, seconds in running.items()}
    free_at = sorted(running[job.id] for job in front if job.has_the_engine) or [0.0]
    queued = [job for job in front if job.status == "queued"]
    for position, job in enumerate(queued, start=1):
        done_at = free_at[0] + _seconds_left(job, paces)
        heapq.heapreplace(free_at, done_at)
        outlooks[job.id] = outlook(position, done_at)
    starts_at = fmean(free_at) + sum(_seconds_of(load, paces) for load in skipped) / len(free_at)
    for position, job in enumerate(further, start=len(queued) + int(sum(load.jobs for load in skipped)) + 1):
        outlooks[job.id] = outlook(position, starts_at + (own := _seconds_left(job, paces)))
        starts_at += own / len(free_at)
    return outlooks


def step_share(job: Job, paces: Sequence[Pace]) -> float | None:
    """Of a render's time, once both its steps and its rest have been measured on this model."""
    steps, rest = (_seconds_of(Load(job.step_work, *part), paces) for part in ((0, job.steps), (1, 0)))
    return steps / (steps + rest) if rest else None


def _seconds_left(job: Waiting, paces: Sequence[Pace]) -> float:
    return _seconds_of(Load(job.step_work, 1 - job.rest_done, max(0, job.steps_left)), paces)


def _seconds_of(load: Load, paces: Sequence[Pace]) -> float:
    own_class = work_class(load.step_work)
    nearest = sorted(paces, key=lambda pace: abs(pace.work_class - own_class))
    other_rate = next((pace.other_rate for pace in nearest if pace.other_rate is not None), 0)
    return load.step_work * (load.steps * nearest[0].step_rate + load.jobs * other_rate) if paces else 0
