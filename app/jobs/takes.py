"""A refinement's takes: how they are made, what is still to do, and which ones win."""

from collections.abc import Sequence
from functools import partial

from engines.generator.request import GenerationRequest
from storage.records import Job, NewJob, Refinement, new_job_id


def first_takes(job: NewJob, refinement: Refinement) -> list[NewJob]:
    """Those that need no reasoner are queued with the job, so that nothing submitted later gets ahead of them."""
    return [] if refinement.enhance_prompt else new_takes(job, Standing(refinement, [], 1).more_takes(workers=1))


def new_takes(job: NewJob, numbers: range, revised_prompt: str | None = None) -> list[NewJob]:
    """As jobs for the ordinary queue."""
    request = GenerationRequest.model_validate(job.request)
    request = request.model_copy(update={"prompt": revised_prompt or request.prompt})
    if job.refinement and job.refinement.best_of:
        request = request.model_copy(update={"n": 1})
    take = partial(NewJob, kind=job.kind, model=job.model, owner=job.owner, parent_id=job.id)
    take = partial(take, urgency=job.urgency, steps=request.total_steps, step_work=request.step_work)
    stored = request.model_dump(mode="json")
    return [take(id=new_job_id(job.kind), request=stored | {"seed": request.seed + number}) for number in numbers]


def score_of(take: Job) -> float | None:
    return (take.verdict or {}).get("score")


class Standing:
    def __init__(self, refinement: Refinement, takes: Sequence[Job], wanted: int) -> None:
        """`wanted` is how many outputs the job has."""
        self.refinement, self.takes, self.wanted = refinement, takes, wanted
        rendered = [take for take in takes if take.status == "completed"]
        to_judge = [take for take in rendered if refinement.best_of and take.verdict is None]
        self.unjudged = sorted(to_judge, key=lambda take: take.finished_at or 0)
        self.unfinished = [take for take in takes if not take.finished]
        # Takes with no score come last, in the order of their seeds.
        self.winners = sorted(rendered, key=lambda take: (score_of(take) is None, -(score_of(take) or 0)))[:wanted]
        self.scores = [score for take in self.winners if (score := score_of(take)) is not None]
        self.is_good_enough = sum(bool(refinement.accepts(score)) for score in self.scores) == wanted
        # The guardrails would block the same prompt again.
        is_blocked = not rendered and any(take.error_code == "content_policy_violation" for take in takes)
        is_complete = len(takes) >= (refinement.best_of or 1) and not self.unfinished and not self.unjudged
        self.is_settled = is_complete or self.is_good_enough or is_blocked

    def more_takes(self, workers: int) -> range:
        """Their numbers. With min_score only one a worker is under way, since the next may not be needed."""
        count, most = len(self.takes), self.refinement.best_of or 1
        if self.refinement.min_score is not None:
            most = min(most, count + max(1, workers) - len(self.unfinished) - len(self.unjudged))
        return range(count, most)

    def warnings(self) -> list[str]:
        if not self.refinement.best_of:
            return []
        found, scores = [], self.scores
        if failed := [take for take in self.takes if take.status == "failed"]:
            found.append(f"{len(failed)} of the {len(self.takes)} takes failed: {failed[0].error_message}")
        if causes := [take.verdict["error"] for take in self.takes if take.verdict and "error" in take.verdict]:
            content = "the best of the others" if scores else "the first, with no score"
            found.append(f"Judging failed for {len(causes)} of the takes, so the content is {content}. {causes[0]}")
        if scores and self.refinement.min_score is not None and not self.is_good_enough:
            found.append(f"The content scores {scores[-1]:.3g}, which is below min_score. No other take did better.")
        if len(self.winners) < self.wanted:
            found.append(f"Only {len(self.winners)} of the {self.wanted} images could be made.")
        return found
