"""Sums up the events of one attempt at a job: its stages, steps and warnings, and which guardrails ran."""

import time
from statistics import median
from typing import Any

from engines.base.errors import RenderFailed
from engines.generator.channel import FRAMES, TEXT, Event
from engines.generator.interface import GeneratorSpec
from engines.generator.request import GenerationRequest
from storage.records import Job

# Until a model's first render has been timed. A CPU spends most of its time in the VAE.
GUESSED_STEP_SHARE = {True: 0.9, False: 0.3}
MIN_STEP_SHARE = 0.05
# Of all but the steps. Encoding has the rest.
DECODING_SHARE = 0.9
# A render that would end sooner than this is not paused.
NEARLY_DONE_SECONDS = 1
# Of its steps, for a job whose turn has come because too many have gone ahead of it.
PROTECTED_SHARE = 0.1
CARRIED_OVER = ("step_share", "resumed_from_step", "previews", "partial_images", "has_lost_steps")


def guardrails_failed(reason: str) -> RenderFailed:
    message = f"This server requires the guardrails, but {reason}. Its log may have the cause."
    return RenderFailed("guardrails_failed", message)


class Tracker:
    """What a job says about its guardrails is kept to what the generator has reported."""

    def __init__(self, job: Job, request: GenerationRequest, spec: GeneratorSpec) -> None:
        self._job, self._request, self._spec = job, request, spec
        self.result: dict[str, Any] = {name: job.result[name] for name in CARRIED_OVER if name in job.result}
        self.outputs_done = len(job.outputs)
        self.steps_done = self.saved_steps = job.saved_steps
        self._rest_done = job.rest_done
        self._warnings = list(job.warnings)
        self.stage = "preparing"
        self._stage_began = self.last_event_at = time.time()
        self._timings = dict(job.timings)
        self._step_times: list[float] = []
        self._decoded, self._decoding_seconds = 0.0, 0.0
        self._guarded: set[str] = set()
        self.lapse: str | None = None

    @property
    def steps_before(self) -> int:
        """Those of the outputs that are done."""
        return self.outputs_done * self._request.total_steps // self._request.n

    def note(self, event: Event) -> None:
        seconds = event.at - self.last_event_at
        if event.kind in ("stage", "step", "decoded", "preview"):
            self.last_event_at = event.at
        match event.kind:
            case "warning":
                self.warn(event.text)
            case "guarded":
                self._guarded.add(event.text)
            case "unguarded":
                self._guardrails_lapsed(event.text)
            case "step":
                self._step_times.append(seconds)
                self.steps_done = self.steps_before + int(event.count)
            case "decoded":
                self._decoding_seconds += seconds
                # After a robot's call, a render counts its finished chunks again.
                decoded = (self.outputs_done + event.count / self._request.chunks) / self._request.n
                self._decoded = max(self._decoded, decoded)
                self._rest_done = max(self._rest_done, DECODING_SHARE * self._decoded)
            case "stage":
                self._timings[self.stage] = self._timings.get(self.stage, 0) + event.at - self._stage_began
                self.stage, self._stage_began = event.text, event.at

    def warn(self, text: str) -> None:
        self._warnings.append(text)

    def enter(self, stage: str) -> None:
        self.note(Event("stage", stage))

    def note_break(self) -> None:
        if "step_caching" in self.result["approximations"] and self.steps_done < self._job.steps:
            self.warn("it was resumed with an empty step cache, so it differs from an undisturbed render.")

    def lose_steps(self, warning: str) -> None:
        """It is not paused again, since the same could happen at every pause."""
        self.warn(warning)
        self.result["has_lost_steps"] = True

    def start_again(self) -> None:
        """With the output under way."""
        self.steps_done = self.saved_steps = self.steps_before
        self._rest_done = DECODING_SHARE * self.outputs_done / self._request.n
        self.result.pop("resumed_from_step", None)

    def weigh_steps(self, measured_share: float | None) -> None:
        """Once for a job, so that its progress never falls."""
        self.result["step_share"] = max(MIN_STEP_SHARE, measured_share or GUESSED_STEP_SHARE[self._spec.on_gpu])

    @property
    def progress(self) -> dict[str, Any]:
        """As values for the job's record."""
        return {
            "stage": self.stage,
            "steps_done": self.steps_done,
            "saved_steps": self.saved_steps,
            "rest_done": round(self._rest_done, 2),
            "can_pause": self.can_pause,
            "timings": {stage: round(seconds, 3) for stage, seconds in self._timings.items()},
            "warnings": list(dict.fromkeys(self._warnings)),  # An earlier attempt may have given the same ones.
            "result": dict(self.result),
        }

    @property
    def is_nearly_done(self) -> bool:
        """A pause needs the end of a step."""
        if (steps_left := self._job.steps - self.steps_done) <= 0 or self.step_seconds is None:
            return steps_left <= 0
        rest = self._job.steps * (1 / self.result.get("step_share", 1) - 1) * (1 - self._rest_done)
        return bool((steps_left + rest) * self.step_seconds < NEARLY_DONE_SECONDS)

    @property
    def can_pause(self) -> bool:
        """For a higher job. Each turn takes at least one step."""
        is_due = bool(self._step_times) if self._job.overtakes_left else self.had_its_share
        return is_due and not self.is_nearly_done and "has_lost_steps" not in self.result

    @property
    def had_its_share(self) -> bool:
        """In this turn."""
        return len(self._step_times) >= PROTECTED_SHARE * self._job.steps

    @property
    def step_seconds(self) -> float | None:
        """The first step also reads the prompt, and may compile."""
        return median(self._step_times[1:] or self._step_times) if self._step_times else None

    @property
    def other_seconds(self) -> float | None:
        """Of all but the steps, with decoding taken to go on as it began. A render that was resumed tells nothing."""
        if "resumed_from_step" in self.result or not self._decoded:
            return None
        others = sum(self._timings.get(stage, 0) for stage in ("preparing", "encoding"))
        return others + max(self._timings.get("decoding", 0), self._decoding_seconds / self._decoded)

    def expect_guardrails(self) -> None:
        runs = self._spec.runs_guardrails(self._request.extra_params.guardrails)
        self.result["guardrails"] = runs and (not self.outputs_done or self._job.result.get("guardrails", False))
        if self._request.guardrails and not runs:
            self.warn(f"guardrails did not run: they are now {self._spec.guardrails}.")

    def enforce_guardrails(self) -> None:
        if self.lapse and self._spec.guardrails == "required":
            raise guardrails_failed(self.lapse)

    def end_render(self) -> None:
        missing, self._guarded = [part for part in (TEXT, FRAMES) if part not in self._guarded], set()
        if self.result["guardrails"] and missing:
            self._guardrails_lapsed(f"the engine did not check the {' or the '.join(missing)}")
        self.enforce_guardrails()
        if self.result["guardrails"] and self._request.guardrails is False:
            self.warn(f"guardrails ran: they are now {self._spec.guardrails}.")
        if self.result["guardrails"] and self._request.extension:
            self.warn("guardrails ran on the new frames only. The source's are joined on as they came.")
        self.enter("encoding")

    def _guardrails_lapsed(self, reason: str) -> None:
        if self.lapse is None:
            self.lapse = reason
            self.result["guardrails"] = False
            self.warn(f"guardrails did not run in full: {reason}.")
