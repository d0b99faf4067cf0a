"""An unfinished loop's status, stage and outlook, from those of its takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from app.jobs.forecast import Outlook
from storage.records import Job


def summed_up(job: Job, takes: Sequence[Job], outlooks: Mapping[str, Outlook]) -> tuple[Job, Outlook]:
    if job.finished:
        return job, Outlook()
    running = [take for take in takes if take.status == "in_progress"]
    has_begun = job.status == "in_progress" or any(take.status != "queued" for take in takes)
    stage = (running[0].stage or "preparing") if running else job.stage or "waiting"
    steps_done = sum(take.steps if take.finished else take.steps_done for take in takes)
    ahead = [outlooks.get(take.id, Outlook()) for take in takes if not take.finished]
    position = min((outlook.queue_position for outlook in ahead if outlook.queue_position), default=None)
    eta = max((outlook.eta_seconds for outlook in ahead if outlook.eta_seconds is not None), default=None)
    shown = replace(job, status="in_progress" if has_begun else "queued", stage=stage, steps_done=steps_done)
    return shown, Outlook(None if running else position, eta)
