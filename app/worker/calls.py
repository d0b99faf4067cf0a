"""A worker's side of the robots' calls. They and the render under way take the engine in turns."""

import asyncio
import logging
import time
from collections.abc import Callable

import numpy as np
from PIL import Image

from app.link.messages import Answer, Call
from app.worker.tracking import guardrails_failed
from engines.base.errors import EngineLost, RenderFailed, invalid_output
from engines.generator.channel import TEXT, Channel, Event
from engines.generator.interface import Generator, GeneratorSpec, Inputs
from engines.generator.request import REFERENCE, GenerationRequest
from storage.records import PRIORITIES

logger = logging.getLogger(__name__)


class Turns:
    """First come, first served. A render that yields goes behind the calls that wait, and ahead of later ones."""

    def __init__(self) -> None:
        self.engine = asyncio.Lock()
        self.waiting: list[Call] = []
        self.on_change: Callable[[], None] | None = None
        """Set while a render wants the engine."""

    def should_yield(self, urgency: int) -> bool:
        """A robot goes ahead of any job, unless its key has a cap."""
        return any(call.urgency > urgency or call.urgency == len(PRIORITIES) - 1 for call in self.waiting)

    async def wait_for_turn(self, call: Call) -> None:
        self.waiting.append(call)
        try:
            self._tell_the_render()
            await self.engine.acquire()
        finally:
            self.waiting = [other for other in self.waiting if other is not call]
            self._tell_the_render()

    def _tell_the_render(self) -> None:
        if self.on_change:
            self.on_change()


class CallRunner:
    def __init__(self, generator: Generator, spec: GeneratorSpec, turns: Turns, folder: str) -> None:
        self._generator, self._spec, self._turns, self._folder = generator, spec, turns, folder
        self.last_event_at: float | None = None
        """Of the call that has the engine."""

    async def answer(self, call: Call) -> Answer:
        await self._turns.wait_for_turn(call)
        self.last_event_at = time.time()
        try:
            answer = await self._act(call)
        except RenderFailed as error:
            answer = Answer(error_code=error.code, error_message=str(error))
        except EngineLost as error:
            raise ConnectionAbortedError from error
        except Exception:
            logger.exception("A robot's call failed")
            answer = Answer(error_code="internal_error", error_message="The call failed. The worker's log says why.")
        finally:
            self.last_event_at = None
            self._turns.engine.release()
        return answer.model_copy(update={"is_rendering": self._turns.on_change is not None})

    async def _act(self, call: Call) -> Answer:
        request, events = GenerationRequest.model_validate(call.request), list[Event]()
        if request.lora and request.lora.name not in self._spec.loras:
            raise RenderFailed("lora_not_found", f"The worker does not have the LoRA {request.lora.name}.")
        frames = np.frombuffer(call.frames, np.uint8).reshape(-1, call.height, call.width, 3)
        inputs = Inputs(Image.fromarray(frames[0])) if request.has_reference else Inputs(videos={REFERENCE: frames})

        def note(event: Event) -> None:
            self.last_event_at = event.at
            events.append(event)

        with (channel := Channel(self._folder, owner=call.owner)).receiving(note):
            actions = await self._generator.act(request, inputs, channel)
        if not np.isfinite(actions).all():
            raise invalid_output("actions")
        warnings = [event.text for event in events if event.kind == "warning"]
        is_guarded = self._spec.runs_guardrails(request.extra_params.guardrails)
        lapses = [event.text for event in events if event.kind == "unguarded"]
        if is_guarded and not any((event.kind, event.text) == ("guarded", TEXT) for event in events):
            reason = lapses[0] if lapses else f"the engine did not check the {TEXT}"
            if self._spec.guardrails == "required":
                raise guardrails_failed(reason)
            warnings.append(f"guardrails did not run in full: {reason}.")
        return Answer(actions=actions.tolist(), warnings=warnings)
