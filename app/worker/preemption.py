"""Which running renders pause for a job of higher priority. Each worker reads the same queue, and so they agree."""

from collections.abc import Sequence

from storage.schedule import Waiting


def to_pause(front: Sequence[Waiting], workers: int) -> list[str]:
    """One render for each higher job that no idle worker will take: the lowest first, and of those the newest."""
    rendering = [job for job in front if job.has_the_engine]
    waiting = sorted((job.urgency for job in front if job.status == "queued"), reverse=True)
    idle_workers = max(0, workers - len(rendering))
    pausable = sorted((job for job in rendering if job.can_pause), key=lambda job: (job.urgency, -job.sequence))
    return [job.id for job, urgency in zip(pausable, waiting[idle_workers:], strict=False) if urgency > job.urgency]
