"""The generator on vLLM-Omni's AsyncOmni."""

import uuid
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from vllm.v1.engine.exceptions import EngineDeadError
from vllm_omni.diffusion.registry import register_diffusion_model
from vllm_omni.entrypoints.async_omni import AsyncOmni
from vllm_omni.errors import OmniClientError
from vllm_omni.inputs.data import OmniDiffusionSamplingParams

from engines.errors import EngineLost, RenderFailed
from engines.generator.interface import GeneratorSpec, Rendered, RenderedImage, RenderedVideo
from engines.generator.omni_arguments import PIPELINE, for_engine
from engines.generator.request import GenerationRequest
from engines.start_faults import explained_start


class OmniGenerator:
    def __init__(self, spec: GeneratorSpec) -> None:
        if spec.is_demo_checkpoint:
            from engines.cpu.tiny_cosmos3 import build_if_missing

            build_if_missing(Path(spec.source))
        register_diffusion_model(PIPELINE, "engines.generator.pipeline", PIPELINE)
        with explained_start():
            self._engine = AsyncOmni(**for_engine(spec))

    async def render(self, request: GenerationRequest, seed: int, reference: Image.Image | None) -> Rendered:
        prompt: dict[str, Any] = {
            "prompt": request.prompt,
            "negative_prompt": request.negative_prompt,
            "modalities": [request.modality],
        }
        if reference is not None:
            prompt["multi_modal_data"] = {"image": reference}
        payloads = []
        try:
            async for output in self._engine.generate(
                prompt=prompt, request_id=uuid.uuid4().hex, sampling_params_list=[_sampling(request, seed)]
            ):
                payloads = output.images
        except Exception as error:
            raise (_failure(error) if await self.is_alive() else EngineLost(str(error))) from error
        return _typed(payloads)

    async def is_alive(self) -> bool:
        try:
            await self._engine.check_health()
        except EngineDeadError:
            return False
        return True

    def shutdown(self) -> None:
        self._engine.shutdown()


def _sampling(request: GenerationRequest, seed: int) -> OmniDiffusionSamplingParams:
    # One output a call: with guardrails on, the engine keeps only the first picture of a batch.
    return OmniDiffusionSamplingParams(
        width=request.width,
        height=request.height,
        num_frames=request.num_frames,
        fps=request.fps,
        num_inference_steps=request.num_inference_steps,
        guidance_scale=request.guidance_scale,
        seed=seed,
        extra_args={**request.extra_params, "flow_shift": request.flow_shift},
    )


def _typed(payloads: list[object]) -> Rendered:
    match payloads:
        case [Image.Image() as picture]:
            return RenderedImage(picture)
        case [np.ndarray() as batch]:
            return RenderedVideo(batch[0])
    # Some failures inside the model come back as an empty result and no error.
    raise RenderFailed("engine_error", "The engine returned nothing. The server's log has the cause.")


def _failure(error: Exception) -> RenderFailed:
    # Errors cross the engine's queues as text, so their types are lost.
    text = str(error).lower()
    if isinstance(error, OmniClientError) and "guardrail" in text:
        return RenderFailed("content_policy_violation", "The guardrails blocked this prompt. Reword it.")
    if "out of memory" in text or "can't allocate memory" in text:
        return RenderFailed("out_of_memory", "The engine ran out of memory. Lower size or num_frames.")
    return RenderFailed("engine_error", f"The engine failed: {error}")
