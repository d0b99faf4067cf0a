"""A loop's takes, as jobs for the ordinary queue."""

from app.jobs.ranking import Standing
from app.jobs.refinement import Loop
from engines.generator.request import GenerationRequest
from storage.records import NewJob, new_job_id


def first_takes(job: NewJob) -> list[NewJob]:
    """Those that need no reasoner are queued with the job, so that nothing submitted later gets ahead of them."""
    if job.loop is None or (loop := Loop.model_validate(job.loop)).enhance_prompt:
        return []
    return new_takes(job, Standing(loop, [], 1).more_takes(workers=1))


def new_takes(job: NewJob, numbers: range, revised_prompt: str | None = None) -> list[NewJob]:
    request = GenerationRequest.model_validate(job.request)
    request = request.model_copy(update={"prompt": revised_prompt or request.prompt})
    if not Loop.model_validate(job.loop).best_of:
        return [_take(job, request) for _ in numbers]
    return [_take(job, request.model_copy(update={"seed": request.seed + number, "n": 1})) for number in numbers]


def _take(job: NewJob, request: GenerationRequest) -> NewJob:
    return NewJob(
        id=new_job_id(job.kind),
        kind=job.kind,
        model=job.model,
        request=request.model_dump(mode="json"),
        steps=request.total_steps,
        step_work=request.step_work,
        owner=job.owner,
        parent_id=job.id,
    )
