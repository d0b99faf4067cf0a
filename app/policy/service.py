"""A robot's call: an observation goes to a worker, and comes back as actions. It is no job, and nothing is stored."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

import numpy as np
from prometheus_client import Histogram

from app.access.caller import caller
from app.core.errors import DO_NOT_RETRY, ApiError
from app.generation.references import Excerpt, Reference, open_reference, reference_to
from app.generation.resolve import mode_for, resolve
from app.link.messages import Call
from app.media.reader import MediaReader
from app.planning.catalog import ServedGenerator
from app.planning.deployment import Deployment
from app.policy.observations import STATE, Camera, Observation
from app.policy.workers import Workers
from app.schemas.generation import RefinementFields, VideoBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.generator import droid
from engines.generator.request import REFERENCE, GenerationRequest
from storage.records import PRIORITIES
from storage.stores import Stores

ONLY_FOR_JOBS = (*RefinementFields.model_fields, "metadata", "callback_url", "priority")
ERROR_STATUSES = {"content_policy_violation": 400, "lora_not_found": 400}


@dataclass(frozen=True)
class Prediction:
    model: str
    request: GenerationRequest
    actions: list[list[float]]
    warnings: list[str]


class PolicyService:
    def __init__(self, deployment: Deployment, stores: Stores, reader: MediaReader, times: Histogram) -> None:
        self._deployment, self._reader, self._times = deployment, reader, times
        timeout = deployment.settings.worker_timeout_seconds
        self._workers = {plan.name: Workers(plan.name, stores, timeout) for plan in deployment.generators}

    def generator(self, model: str | None) -> ServedGenerator:
        """By default one that is kept for robots, or else a DROID policy, or else the first."""
        name, plans = self._deployment.catalog.resolve(model, "generator"), self._deployment.generators
        if model:
            return next(plan for plan in plans if plan.name == name)
        return max(plans, key=lambda plan: (plan.entry.robots_only, plan.profile.is_droid_policy))

    async def predict(self, observations: Sequence[Observation]) -> list[Prediction]:
        """All are checked before any is computed. Each waits for its own turn, so that a batch holds up no robot."""
        prepared = [await self._prepare(observation) for observation in observations]
        return [await self._send(*one) for one in prepared]

    async def _send(self, call: Call, unanswered: Prediction) -> Prediction:
        began, outcome = time.monotonic(), "withdrawn"
        try:
            answer = await self._workers[unanswered.model].call(call)
            if answer.error_code:
                status = ERROR_STATUSES.get(answer.error_code, 500)
                raise ApiError(status, answer.error_code, answer.error_message, headers=DO_NOT_RETRY)
            outcome = "completed"
        except ApiError:
            outcome = "failed"
            raise
        finally:
            self._times.labels(unanswered.model, outcome).observe(time.monotonic() - began)
        return replace(unanswered, actions=answer.actions, warnings=unanswered.warnings + answer.warnings)

    async def _prepare(self, observation: Observation) -> tuple[Call, Prediction]:
        body, warnings = _body_of(observation), [*observation.warnings]
        generator = self.generator(body.model)
        is_for_droid = observation.cameras.keys() & droid.CAMERAS or (
            generator.profile.is_droid_policy and body.raw_action_dim is None
        )
        if is_for_droid and body.action_mode == "policy" and not body.given(STATE):
            reason = f"a DROID policy needs the robot's state. Add {' and '.join(STATE)}."
            raise InvalidInput(STATE[0], reason, "missing_required_parameter")
        async with AsyncExitStack() as stack:
            opened = {name: await self._open(name, given, body, stack) for name, given in observation.cameras.items()}

            def resolved() -> tuple[GenerationRequest, droid.Pixels]:
                references = {REFERENCE: _one_view(opened, warnings)}
                mode = mode_for(body, "create")(body, generator.profile, warnings, None, references)
                return resolve(mode, generator), mode.excerpts[REFERENCE].as_pixels(warnings)

            request, frames = await asyncio.to_thread(resolved)
        asking = caller.get()
        call = Call(
            request=request.model_dump(mode="json"),
            frames=frames.tobytes(),
            height=frames.shape[1],
            width=frames.shape[2],
            owner=asking.owner,
            urgency=PRIORITIES.index(asking.max_priority),
        )
        return call, Prediction(generator.name, request, [], warnings)

    async def _open(self, name: str, camera: Camera, body: VideoBody, stack: AsyncExitStack) -> Reference:
        if not isinstance(camera, np.ndarray):
            return await stack.enter_async_context(open_reference(self._reader, name, camera, body.source_fps))
        if (pixels := camera.shape[0] * camera.shape[1]) > (most := self._reader.settings.max_media_pixels):
            raise InvalidInput(name, f"it has {pixels:,} pixels, over max_media_pixels ({most:,}).")
        return reference_to(name, camera)


def _body_of(observation: Observation) -> VideoBody:
    fields = observation.fields
    if stray := next((name for name in ONLY_FOR_JOBS if fields.get(name) is not None), None):
        raise InvalidInput(stray, "it is for a job, and this is a call. Remove it, or use /v1/videos.")
    has_prompt = bool(fields.get("prompt"))
    body = validate(VideoBody, fields | ({} if has_prompt else {"prompt": " "})).merged()
    if body.action_mode == "forward_dynamics":
        body.refuse("action_mode", "forward_dynamics gives a video. Use /v1/videos.")
    if not has_prompt and body.action_mode != "inverse_dynamics":
        raise InvalidInput("prompt", "say what the robot should do.", "missing_required_parameter")
    if body.action_path is not None or body.media({}):
        raise InvalidInput("extra_params", "a call takes no file but its camera's. Remove it.")
    return body.model_copy(update={"action_mode": body.action_mode or "policy"})


def _one_view(cameras: dict[str, Reference], warnings: list[str]) -> Reference:
    """NVIDIA's server also takes `image` before the three that it could be joined from."""
    others = [name for name in cameras if name not in droid.CAMERAS]
    if len(others) > 1:
        raise InvalidInput(others[1], f"send one image or video, or else these three: {', '.join(droid.CAMERAS)}.")
    if others:
        warnings += [f"{name} has no effect beside {others[0]}." for name in cameras if name != others[0]]
        return cameras[others[0]]
    if missing := [name for name in droid.CAMERAS if name not in cameras]:
        reason = f"send it, or else all of {', '.join(droid.CAMERAS)}."
        if cameras:
            reason = "the policy needs all three cameras. Add it."
        raise InvalidInput(missing[0] if cameras else "image", reason, "missing_required_parameter")
    views = [cameras[name] for name in droid.CAMERAS]
    if views[0].media.size[0] % 2 or views[0].media.size[1] < 2:
        raise InvalidInput(droid.CAMERAS[0], "its width must be even, as the other two cameras each get half of it.")
    warnings += [f"{view.param}: {warning}" for view in views for warning in view.media.warnings]
    pixels = (Excerpt(view, [0], view.media.size).as_pixels([])[0] for view in views)
    return reference_to("image", droid.joined_views(*pixels))
