"""A robot's calls over HTTP, as SGLang has them."""

import asyncio
import secrets
import time
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from app.api.http.body import LimitedBody, Upload, content_type_of, read_json_or_form
from app.api.http.openapi import request_body
from app.api.http.packing import MSGPACK, pack, unpack
from app.api.http.streaming import disconnected
from app.api.services import ServicesDep, UploadFolder
from app.core.tasks import run_guarded
from app.generation.modes.actions import USUAL_CHUNK
from app.policy.observations import MAX_BATCH, ONE_VIEW, from_sglang
from app.policy.service import Prediction
from app.schemas.fields import JsonText, LowerCase
from engines.base.validation import StrictModel, validate
from engines.generator import droid
from engines.generator.grid import BUCKETS

router = APIRouter(prefix="/v1/actions", tags=["actions"])

UPLOADS = (*ONE_VIEW, *droid.CAMERAS)


class Runtime(StrictModel):
    response_format: Annotated[Literal["envelope", "raw"], LowerCase] = "envelope"
    output_format: Annotated[Literal["list", "numpy"], LowerCase] | None = Field(None, description="For msgpack.")
    return_timing: bool | None = Field(None, description="The time is always returned.")


class Envelope(StrictModel):
    model: str | None = None
    request_id: Annotated[str, Field(max_length=200)] | None = None
    id: Annotated[str, Field(max_length=200)] | None = Field(None, description="Same as request_id.")
    input: Annotated[dict[str, Any], JsonText] = Field(
        {}, description="`task`, and an `observation` with an `image` or a `video`."
    )
    parameters: Annotated[dict[str, Any], JsonText] = Field(
        {}, description="`action_horizon`, and the options of /v1/videos."
    )
    runtime: Annotated[Runtime, JsonText] = Runtime()


class ActionValues(BaseModel):
    type: Literal["continuous"] = "continuous"
    dtype: Literal["float32"] = "float32"
    shape: tuple[int, int]
    values: list[list[float]]
    action_mode: str
    domain_id: int
    raw_action_dim: int


class ActionItem(BaseModel):
    index: int
    input_index: int
    candidate_index: int = 0
    action: ActionValues
    seed: int


class ActionGeneration(BaseModel):
    id: str
    object: Literal["action.generation"] = "action.generation"
    created: int
    model: str
    data: list[ActionItem]
    usage: dict[str, int]
    timings: dict[str, float]
    warnings: list[str]


@router.post("/generations", openapi_extra=request_body(Envelope, UPLOADS), response_model=ActionGeneration)
async def create_actions(request: Request, services: ServicesDep, folder: UploadFolder) -> Response:
    """The actions for an observation, or for each of a batch. Takes JSON, msgpack or a form. Nothing is stored."""
    began, is_packed = time.monotonic(), "msgpack" in content_type_of(request)
    uploads: dict[str, Upload] = {}
    with services.calls.hold():
        if is_packed:
            content = await LimitedBody(request, services.limits).body()
            fields = await asyncio.to_thread(unpack, content, services.limits)
        else:
            fields, uploads = await read_json_or_form(request, services.limits, folder, UPLOADS)
        envelope = validate(Envelope, {name: fields[name] for name in Envelope.model_fields if name in fields})
        fields |= {
            name: getattr(envelope, name) for name in ("input", "parameters") if isinstance(fields.get(name), str)
        }
        batch = await asyncio.to_thread(from_sglang, fields, {name: file.path for name, file in uploads.items()})
        predictions = await run_guarded(disconnected(request.receive), services.policy.predict(batch))
    reply = _generation(envelope, predictions, time.monotonic() - began).model_dump()
    is_packed = is_packed or "msgpack" in request.headers.get("accept", "").lower()
    if is_packed and envelope.runtime.output_format != "list":
        for item in reply["data"]:
            item["action"]["values"] = np.float32(item["action"]["values"])
    if envelope.runtime.response_format == "raw":
        actions = [item["action"]["values"] for item in reply.pop("data")]
        reply["actions"] = actions if len(actions) > 1 else actions[0]
    return Response(pack(reply), media_type=MSGPACK) if is_packed else JSONResponse(reply)


@router.get("/metadata")
async def get_action_metadata(services: ServicesDep, model: str | None = None) -> dict[str, Any]:
    """What a call takes and gives. `with_state` has the defaults for an observation with the robot's state."""
    generator = services.policy.generator(model)
    profile, is_droid = generator.profile, generator.profile.is_droid_policy
    horizon = droid.HORIZON if is_droid else USUAL_CHUNK
    with_state = {"action_horizon": droid.HORIZON, "action_dim": droid.ACTION_WIDTH, "fps": droid.FPS}
    return {
        "object": "action.metadata",
        "model": generator.name,
        "policy_family": "cosmos3",
        "input": {
            "modalities": ["image", "video"],
            "supported_resolutions": [size for sizes in BUCKETS.values() for size in sizes],
            "image_keys": droid.CAMERAS,
            "state_dim": droid.ACTION_WIDTH if profile.takes_state else None,
        },
        "output": {
            "action_type": "continuous",
            "action_horizon": horizon,
            "action_dim": droid.ACTION_WIDTH if is_droid else None,
            "padded_action_dim": profile.action_width,
            "dtype": "float32",
        },
        "defaults": {
            "action_mode": "policy",
            "action_horizon": horizon,
            "num_inference_steps": profile.action_steps,
            "fps": profile.fps,
            "with_state": with_state | {"num_inference_steps": droid.STEPS} if profile.takes_state else None,
        },
        "capabilities": {
            "action_modes": ["policy", "inverse_dynamics"] if profile.action_width else [],
            "realtime_websocket": False,
            "openpi_websocket": profile.takes_state,
            "batch_inputs": True,
            "max_batch_size": MAX_BATCH,
            "multiple_candidates": False,
        },
    }


def _generation(envelope: Envelope, predictions: list[Prediction], seconds: float) -> ActionGeneration:
    items = []
    for index, prediction in enumerate(predictions):
        rows, options = prediction.actions, prediction.request.extra_params
        named = options.model_dump(include={"action_mode", "domain_id", "raw_action_dim"})
        action = ActionValues(shape=(len(rows), len(rows[0])), values=rows, **named)
        items.append(ActionItem(index=index, input_index=index, action=action, seed=prediction.request.seed))
    (horizon, width), first = items[0].action.shape, predictions[0]
    return ActionGeneration(
        id=envelope.request_id or envelope.id or f"act_{secrets.token_hex(16)}",
        created=int(time.time()),
        model=first.model,
        data=items,
        usage={"action_horizon": horizon, "action_dim": width, "denoise_steps": first.request.num_inference_steps},
        timings={"total_ms": round(1000 * seconds, 1)},
        warnings=list(dict.fromkeys(warning for prediction in predictions for warning in prediction.warnings)),
    )
