"""A robot's calls over a websocket, in OpenPI's protocol: the server's metadata, and then a reply to each message."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import numpy as np
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from app.api.http.packing import pack, unpack
from app.api.services import Services
from app.core.errors import ApiError, ErrorDetail, as_api_error
from app.policy.observations import from_openpi
from app.policy.service import Prediction
from engines.base.errors import InvalidInput
from engines.generator import droid

logger = logging.getLogger(__name__)

router = APIRouter()

METADATA = {
    "image_resolution": droid.VIEW[::-1],
    "n_external_cameras": 2,
    "needs_wrist_camera": True,
    "needs_stereo_camera": False,
    "needs_session_id": False,
    "action_space": "joint_position",
    "action_horizon": droid.HORIZON,
}
Frame = bytes | str


@router.websocket("/")
async def openpi_policy(websocket: WebSocket) -> None:
    """OpenPI's clients read `actions`, and RoboLab's reads `action`. They raise a frame of text as an error."""

    def reply(prediction: Prediction, seconds: float) -> object:
        actions = np.asarray(prediction.actions, np.float32)
        others = {"seed": prediction.request.seed, "warnings": prediction.warnings}
        return {"actions": actions, "action": actions, "server_timing": {"infer_ms": 1000 * seconds}} | others

    await _converse(websocket, reply, lambda error: f"{error.code}: {error.message}")


@router.websocket("/v1/realtime/robot/openpi")
async def vllm_omni_policy(websocket: WebSocket) -> None:
    await _converse(
        websocket,
        lambda prediction, _: np.asarray(prediction.actions, np.float32),
        lambda error: pack(error.model_dump() | {"type": "error"}),
    )


async def _converse(
    websocket: WebSocket, reply: Callable[[Prediction, float], object], refusal: Callable[[ErrorDetail], Frame]
) -> None:
    """An error leaves the connection open, for the next observation."""
    services: Services = websocket.app.state.services
    model = services.policy.generator(websocket.query_params.get("model")).name
    logged: list[str] = []

    async def respond(content: bytes | None) -> Frame:
        began = time.monotonic()
        try:
            if content is None:
                raise InvalidInput(None, "This is a frame of text. Send msgpack, in a binary one.", "invalid_msgpack")
            message = await asyncio.to_thread(unpack, content, services.limits)
            if (endpoint := str(message.get("endpoint", "infer"))) == "reset":
                return pack({"status": "reset successful"})
            if endpoint != "infer":
                raise InvalidInput("endpoint", "it should be infer or reset.")
            observation = await asyncio.to_thread(from_openpi, message)
            observation.fields["model"] = model
            (prediction,) = await services.policy.predict([observation])
        except Exception as error:
            if not isinstance(error, ApiError | InvalidInput):
                logger.exception("The call failed")
            return refusal(as_api_error(error).body.error)
        if prediction.warnings and not logged:  # Most clients never look.
            logged.extend(prediction.warnings)
            logger.warning("%r", " ".join(logged)[:1000])
        return pack(reply(prediction, time.monotonic() - began))

    with services.calls.hold(), suppress(WebSocketDisconnect):
        await websocket.accept()
        await websocket.send_bytes(pack(METADATA | {"model": model}))
        await _answer_each(websocket, respond)


async def _answer_each(websocket: WebSocket, respond: Callable[[bytes | None], Awaitable[Frame]]) -> None:
    """It listens while it works, so that the observation of a client that has gone is withdrawn."""

    async def receive() -> Any:
        if (message := await websocket.receive())["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        return message.get("bytes")

    async def answer(content: bytes | None) -> None:
        frame = await respond(content)
        await (websocket.send_text(frame) if isinstance(frame, str) else websocket.send_bytes(frame))

    content = await receive()
    while True:
        tasks = asyncio.create_task(receive()), asyncio.create_task(answer(content))
        try:
            content, _ = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
