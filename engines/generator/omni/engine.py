"""The generator on vLLM-Omni's AsyncOmni."""

import uuid
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from vllm.v1.engine.exceptions import EngineDeadError
from vllm_omni.entrypoints.async_omni import AsyncOmni
from vllm_omni.errors import OmniClientError
from vllm_omni.inputs.data import OmniDiffusionSamplingParams
from vllm_omni.lora.request import LoRARequest

from engines.base.checkpoints import download, revision_of
from engines.base.errors import EngineLost, RenderFailed
from engines.base.processes import explained_start
from engines.generator import droid
from engines.generator.captions import framed_prompt
from engines.generator.channel import CHANNEL, Channel
from engines.generator.guardrails import REFUSED
from engines.generator.interface import GeneratorSpec, Inputs, Rendered, RenderedVideo
from engines.generator.omni.arguments import for_engine
from engines.generator.omni.plugin import ACTIONS_ONLY, MUST_TILE, ROBOT_STATE, claim_engine
from engines.generator.request import REFERENCE, GenerationRequest
from engines.media.sound import SAMPLE_RATE, Sound


class OmniGenerator:
    def __init__(self, spec: GeneratorSpec) -> None:
        if spec.is_demo_checkpoint:
            from engines.cpu.tiny_cosmos3 import build_if_missing

            build_if_missing(Path(spec.source))
        if revision := spec.arguments.get("revision"):
            # The pipeline would load the main branch all the same.
            spec = replace(spec, source=download(spec.source, str(revision)))
        self._spec = spec
        self._adapters = {
            name: LoRARequest(name, number, download(source))
            for number, (name, source) in enumerate(spec.loras.items(), start=1)
        }
        claim_engine()
        with explained_start():
            self._engine = AsyncOmni(**for_engine(spec))
        self.revision = revision_of(spec.source)
        self.adapter_revisions = {name: revision_of(adapter.lora_path) for name, adapter in self._adapters.items()}
        self.version = " ".join(map(version, ("vllm-omni", "torch")))

    async def render(self, request: GenerationRequest, seed: int, inputs: Inputs, channel: Channel) -> Rendered:
        payloads, others = await self._generate(request, inputs, self._sampling(request, seed, inputs, channel))
        match payloads:
            case [Image.Image() as image]:
                return image
            case [np.ndarray() as batch]:
                samples = _first_of(others.get("audio"))
                sound = None if samples is None else Sound(samples, others.get("audio_sample_rate") or SAMPLE_RATE)
                return RenderedVideo(batch[0], sound, _actions(request, others))
        raise _nothing_returned()

    async def act(self, request: GenerationRequest, inputs: Inputs, channel: Channel) -> NDArray[np.float32]:
        sampling = self._sampling(request, request.seed, inputs, channel)
        sampling.extra_args[ACTIONS_ONLY] = True
        if (actions := _actions(request, (await self._generate(request, inputs, sampling))[1])) is None:
            raise _nothing_returned()
        return actions

    async def _generate(
        self, request: GenerationRequest, inputs: Inputs, sampling: OmniDiffusionSamplingParams
    ) -> tuple[list[object], dict[str, Any]]:
        output = None
        try:
            async for latest in self._engine.generate(
                prompt=_prompt(request, inputs), request_id=uuid.uuid4().hex, sampling_params_list=[sampling]
            ):
                output = latest
        except Exception as error:
            raise (_failure(error) if await self.is_alive() else EngineLost(str(error))) from error
        return (output.images, output.multimodal_output or {}) if output else ([], {})

    def guard(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
        from engines.generator.omni.pipeline import guarded_frame

        return guarded_frame(frame)

    async def is_alive(self) -> bool:
        try:
            await self._engine.check_health()
        except EngineDeadError:
            return False
        return True

    def shutdown(self) -> None:
        self._engine.shutdown()

    def _sampling(
        self, request: GenerationRequest, seed: int, inputs: Inputs, channel: Channel
    ) -> OmniDiffusionSamplingParams:
        options = request.extra_params.model_dump(mode="json")
        controls = {
            # As a list, since the engine would take an array of three frames for three channels.
            name: options[name] | {"control": list(inputs.videos[name])}
            for name in request.controls
            if name in inputs.videos
        }
        ours: dict[str, Any] = {
            "flow_shift": request.flow_shift,
            "guardrails": self._spec.runs_guardrails(options.get("guardrails")),
            CHANNEL: dict(vars(channel)),
            MUST_TILE: self._spec.must_tile(request),
        }
        width, height = request.extra_params.canvas or (request.width, request.height)
        if request.extra_params.canvas:
            row = droid.state_row(options["joint_position"], options["gripper_position"])
            ours |= {ROBOT_STATE: (row, request.height, request.width), "action_chunk_size": request.num_frames}
        # One output a call: with guardrails on, the engine keeps only the first image of a batch.
        return OmniDiffusionSamplingParams(
            width=width,
            height=height,
            num_frames=request.frames_at_once if request.extra_params.rollout else request.num_frames,
            fps=request.fps,
            num_inference_steps=request.num_inference_steps,
            guidance_scale=request.guidance_scale,
            seed=seed,
            lora_request=request.lora and self._adapters[request.lora.name],
            lora_scale=request.lora.scale if request.lora else 1.0,
            extra_args=options | controls | ours,
        )


def _prompt(request: GenerationRequest, inputs: Inputs) -> dict[str, Any]:
    prompt: dict[str, Any] = {
        "prompt": framed_prompt(request),
        "negative_prompt": request.negative_prompt,
        "modalities": [request.modality],
    }
    options = request.extra_params
    if options.image_width and options.image_height:
        view = inputs.image or Image.fromarray(inputs.videos[REFERENCE][0])
        view = droid.resized(view, (options.image_width, options.image_height))
        prompt |= {"prompt": droid.caption(request), "multi_modal_data": {"image": view}}
    elif inputs.image is not None:
        prompt["multi_modal_data"] = {"image": inputs.image}
    elif REFERENCE in inputs.videos:
        prompt["multi_modal_data"] = {"video": [Image.fromarray(frame) for frame in inputs.videos[REFERENCE]]}
    return prompt


def _actions(request: GenerationRequest, others: dict[str, Any]) -> NDArray[np.float32] | None:
    rows = _first_of(others.get("actions"))
    return droid.robot_actions(rows) if rows is not None and request.extra_params.canvas else rows


def _nothing_returned() -> RenderFailed:
    """Some failures inside the model come back as an empty result and no error."""
    return RenderFailed("engine_error", "The engine returned nothing. The server's log has the cause.")


def _first_of(batch: object) -> NDArray[np.float32] | None:
    """NumPy has no bfloat16."""
    return None if batch is None else np.asarray(torch.as_tensor(batch)[0].float().cpu().numpy())


def _failure(error: Exception) -> RenderFailed:
    if isinstance(error, OmniClientError) and error.error_type == REFUSED:
        return RenderFailed(REFUSED, error.message)
    # Other errors cross the engine's queues as text, so their types are lost.
    text = str(error).lower()
    if "out of memory" in text or "can't allocate memory" in text:
        return RenderFailed("out_of_memory", "The engine ran out of memory. Lower size or num_frames.")
    return RenderFailed("engine_error", f"The engine failed: {error}")
