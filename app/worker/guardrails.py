"""Keeps what a job says about its guardrails to what the generator has reported."""

from app.worker.tracking import Tracker
from engines.base.errors import RenderFailed
from engines.generator.events import FRAMES, TEXT, Event
from engines.generator.interface import GeneratorSpec
from engines.generator.request import GenerationRequest


class Guarding:
    def __init__(self, request: GenerationRequest, spec: GeneratorSpec, tracker: Tracker) -> None:
        self._request = request
        self._mode = spec.guardrails
        self._tracker = tracker
        self._seen: set[str] = set()
        self._lapse: str | None = None
        tracker.result["guardrails"] = self._are_due = spec.runs_guardrails(request.extra_params.guardrails)
        if request.guardrails and not self._are_due:
            tracker.warn(f"guardrails did not run: they are now {self._mode}.")

    def note(self, event: Event) -> None:
        if event.kind == "guarded":
            self._seen.add(event.text)
        elif event.kind == "unguarded":
            self._lapsed(event.text)
        else:
            self._tracker.note(event)

    def enforce(self) -> None:
        if self._lapse and self._mode == "required":
            message = f"This server requires the guardrails, but {self._lapse}. Its log may have the cause."
            raise RenderFailed("guardrails_failed", message)

    def end_render(self) -> None:
        missing, self._seen = [part for part in (TEXT, FRAMES) if part not in self._seen], set()
        if self._are_due and missing:
            self._lapsed(f"the engine did not check the {' or the '.join(missing)}")
        self.enforce()
        if self._are_due and not self._lapse:
            if self._request.guardrails is False:
                self._tracker.warn(f"guardrails ran: they are now {self._mode}.")
            if self._request.extension:
                self._tracker.warn("guardrails ran on the new frames only. The source's are joined on as they came.")

    def _lapsed(self, reason: str) -> None:
        if self._lapse is None:
            self._lapse = reason
            self._tracker.result["guardrails"] = False
            self._tracker.warn(f"guardrails did not run in full: {reason}.")
