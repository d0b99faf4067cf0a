"""A refinement's takes: how they are made, what is still to do, and which ones win."""

from collections.abc import Sequence
from dataclasses import dataclass

from engines.generator.request import GenerationRequest
from storage.records import Job, NewJob, Refinement, new_job_id


def first_takes(job: NewJob, refinement: Refinement) -> list[NewJob]:
    """Those that need no reasoner are queued with the job, so that nothing submitted later gets ahead of them."""
    return [] if refinement.enhance_prompt else new_takes(job, Standing(refinement, [], 1).more_takes(workers=1))


def new_takes(job: NewJob, numbers: range, revised_prompt: str | None = None) -> list[NewJob]:
    """As jobs for the ordinary queue."""
    request = GenerationRequest.model_validate(job.request)
    request = request.model_copy(update={"prompt": revised_prompt or request.prompt})
    if not (job.refinement and job.refinement.best_of):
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


def score_of(take: Job) -> float | None:
    return (take.verdict or {}).get("score")


@dataclass(frozen=True)
class Standing:
    refinement: Refinement
    takes: Sequence[Job]
    wanted: int
    """How many outputs the job has."""

    @property
    def unjudged(self) -> list[Job]:
        rendered = (take for take in self.takes if take.status == "completed" and take.verdict is None)
        return sorted(rendered, key=lambda take: take.finished_at or 0) if self.refinement.best_of else []

    @property
    def unfinished(self) -> list[Job]:
        return [take for take in self.takes if not take.finished]

    @property
    def winners(self) -> list[Job]:
        """Takes with no score come last, in the order of their seeds."""
        rendered = [take for take in self.takes if take.status == "completed"]
        return sorted(rendered, key=lambda take: (score_of(take) is None, -(score_of(take) or 0)))[: self.wanted]

    @property
    def is_good_enough(self) -> bool:
        scores, least = [score_of(take) for take in self.winners], self.refinement.min_score
        return least is not None and sum(score is not None and score >= least for score in scores) == self.wanted

    @property
    def is_blocked(self) -> bool:
        """The guardrails would block the same prompt again."""
        return not self.winners and any(take.error_code == "content_policy_violation" for take in self.takes)

    @property
    def is_settled(self) -> bool:
        is_complete = len(self.takes) >= (self.refinement.best_of or 1) and not self.unfinished and not self.unjudged
        return is_complete or self.is_good_enough or self.is_blocked

    def more_takes(self, workers: int) -> range:
        """Their numbers. With min_score only one a worker is under way, since the next may not be needed."""
        count, most = len(self.takes), self.refinement.best_of or 1
        if self.refinement.min_score is not None:
            most = min(most, count + max(1, workers) - len(self.unfinished) - len(self.unjudged))
        return range(count, most)

    def warnings(self) -> list[str]:
        if not self.refinement.best_of:
            return []
        found = []
        if failed := [take for take in self.takes if take.status == "failed"]:
            found.append(f"{len(failed)} of the {len(self.takes)} takes failed: {failed[0].error_message}")
        scores = [score for take in self.winners if (score := score_of(take)) is not None]
        if causes := [take.verdict["error"] for take in self.takes if take.verdict and "error" in take.verdict]:
            content = "the best of the others" if scores else "the first, with no score"
            found.append(f"Judging failed for {len(causes)} of the takes, so the content is {content}. {causes[0]}")
        if scores and self.refinement.min_score is not None and not self.is_good_enough:
            found.append(f"The content scores {scores[-1]:.3g}, which is below min_score. No other take did better.")
        if len(self.winners) < self.wanted:
            found.append(f"Only {len(self.winners)} of the {self.wanted} images could be made.")
        return found
