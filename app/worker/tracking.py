"""Sums up the events of one attempt at a job: its stages, steps and warnings, and which guardrails ran."""

import time
from statistics import median
from typing import Any

from engines.base.errors import RenderFailed
from engines.generator.events import FRAMES, TEXT, Event
from engines.generator.interface import GeneratorSpec
from engines.generator.request import GenerationRequest
from storage.records import Job


class Tracker:
    """What a job says about its guardrails is kept to what the generator has reported."""

    def __init__(self, job: Job, spec: GeneratorSpec) -> None:
        self._spec = spec
        self.result: dict[str, Any] = {}
        self._warnings = list(job.warnings)
        self._stage = "preparing"
        self._stage_began = self.last_event_at = time.time()
        self._timings = dict(job.timings)
        self._step_times: list[float] = []
        self._guarded: set[str] = set()
        self._lapse: str | None = None

    def note(self, event: Event) -> None:
        if event.kind == "warning":
            self.warn(event.text)
        elif event.kind == "guarded":
            self._guarded.add(event.text)
        elif event.kind == "unguarded":
            self._guardrails_lapsed(event.text)
        elif event.kind == "step":
            self._step_times.append(event.at - self.last_event_at)
            self.last_event_at = event.at
        else:
            self._timings[self._stage] = self._timings.get(self._stage, 0) + event.at - self._stage_began
            self._stage = event.text
            self._stage_began = self.last_event_at = event.at

    def warn(self, text: str) -> None:
        self._warnings.append(text)

    def enter(self, stage: str) -> None:
        self.note(Event("stage", stage))

    @property
    def progress(self) -> dict[str, Any]:
        """As values for the job's record."""
        return {
            "stage": self._stage,
            "steps_done": len(self._step_times),
            "timings": {stage: round(seconds, 3) for stage, seconds in self._timings.items()},
            "warnings": list(dict.fromkeys(self._warnings)),  # An earlier attempt may have given the same ones.
            "result": dict(self.result),
        }

    @property
    def step_seconds(self) -> float | None:
        """The first step also reads the prompt, and may compile."""
        return median(self._step_times[1:] or self._step_times) if self._step_times else None

    @property
    def other_seconds(self) -> float:
        return sum(seconds for stage, seconds in self._timings.items() if stage not in ("queued", "denoising"))

    def expect_guardrails(self, request: GenerationRequest) -> None:
        self.result["guardrails"] = self._spec.runs_guardrails(request.extra_params.guardrails)
        if request.guardrails and not self.result["guardrails"]:
            self.warn(f"guardrails did not run: they are now {self._spec.guardrails}.")

    def enforce_guardrails(self) -> None:
        if self._lapse and self._spec.guardrails == "required":
            message = f"This server requires the guardrails, but {self._lapse}. Its log may have the cause."
            raise RenderFailed("guardrails_failed", message)

    def end_render(self, request: GenerationRequest) -> None:
        missing, self._guarded = [part for part in (TEXT, FRAMES) if part not in self._guarded], set()
        if self.result["guardrails"] and missing:
            self._guardrails_lapsed(f"the engine did not check the {' or the '.join(missing)}")
        self.enforce_guardrails()
        if self.result["guardrails"] and request.guardrails is False:
            self.warn(f"guardrails ran: they are now {self._spec.guardrails}.")
        if self.result["guardrails"] and request.extension:
            self.warn("guardrails ran on the new frames only. The source's are joined on as they came.")
        self.enter("encoding")

    def _guardrails_lapsed(self, reason: str) -> None:
        if self._lapse is None:
            self._lapse = reason
            self.result["guardrails"] = False
            self.warn(f"guardrails did not run in full: {reason}.")
