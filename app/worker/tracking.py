"""Sums up the events of one attempt at a job."""

import time
from statistics import median
from typing import Any

from engines.generator.events import Event
from storage.records import Job


class Tracker:
    def __init__(self, job: Job) -> None:
        self.result: dict[str, Any] = {}
        self._warnings = list(job.warnings)
        self._stage = "preparing"
        self._stage_began = self.last_event_at = time.time()
        self._timings = dict(job.timings)
        self._step_times: list[float] = []

    def note(self, event: Event) -> None:
        if event.kind == "warning":
            self._warnings.append(event.text)
            return
        if event.kind == "step":
            self._step_times.append(event.at - self.last_event_at)
        else:
            self._timings[self._stage] = self._timings.get(self._stage, 0) + event.at - self._stage_began
            self._stage, self._stage_began = event.text, event.at
        self.last_event_at = event.at

    def warn(self, text: str) -> None:
        self.note(Event("warning", text))

    def enter(self, stage: str) -> None:
        self.note(Event("stage", stage))

    @property
    def progress(self) -> dict[str, Any]:
        """As values for the job's record."""
        timings = {stage: round(seconds, 3) for stage, seconds in self._timings.items()}
        # An earlier attempt may have given the same warnings.
        warnings = list(dict.fromkeys(self._warnings))
        return {
            "stage": self._stage,
            "steps_done": len(self._step_times),
            "timings": timings,
            "warnings": warnings,
            "result": dict(self.result),
        }

    @property
    def step_seconds(self) -> float | None:
        """The first step also reads the prompt, and may compile."""
        return median(self._step_times[1:] or self._step_times) if self._step_times else None

    @property
    def other_seconds(self) -> float:
        return sum(seconds for stage, seconds in self._timings.items() if stage not in ("queued", "denoising"))
