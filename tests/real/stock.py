"""Stock vLLM and vLLM-Omni, with none of the gateway's engine code. Each function is for a forked process."""

import asyncio
import dataclasses
import os
import sys
from unittest import mock

import numpy as np

from engines.base.hardware import Hardware
from tests.real.cases import DIRECT_CALLS


def render_all(checkpoint, lora):
    return asyncio.run(_render(str(checkpoint), str(lora), DIRECT_CALLS))


async def _render(checkpoint, lora, cases):
    from vllm_omni.entrypoints.async_omni import AsyncOmni
    from vllm_omni.inputs.data import OmniDiffusionSamplingParams
    from vllm_omni.lora.request import LoRARequest

    options = {} if Hardware.detect().on_gpu else {"enforce_eager": True, "dtype": "float32"}
    engine = AsyncOmni(
        model=checkpoint, model_class_name="Cosmos3OmniDiffusersPipeline", model_config={"guardrails": False}, **options
    )
    results = {}
    try:
        for name, case in cases.items():
            prompt = {key: case.pop(key) for key in ("prompt", "negative_prompt", "multi_modal_data") if key in case}
            prompt["modalities"] = [case.pop("modality")]
            if scale := case.pop("lora_scale", None):
                case |= {"lora_request": LoRARequest("style", 1, lora), "lora_scale": scale}
            extra_args = case.pop("extra_params")
            extra_args = extra_args | ({"flow_shift": case.pop("flow_shift")} if "flow_shift" in case else {})
            sampling = OmniDiffusionSamplingParams(extra_args=extra_args, **case)
            async for output in engine.generate(prompt=prompt, request_id=name, sampling_params_list=[sampling]):
                others = {key: (output.multimodal_output or {}).get(key) for key in ("audio", "actions")}
                arrays = others | {"pixels": output.images[0]}
                results[name] = {key: np.asarray(array) for key, array in arrays.items() if array is not None}
    finally:
        engine.shutdown()
    return results


def prompt_as_rendered(prompt, num_frames, fps, side):
    from vllm_omni.diffusion.models.cosmos3 import pipeline_cosmos3 as pipeline

    ratio = pipeline._aspect_ratio_for_dimensions(side, side)
    return pipeline._format_json_object_prompt(
        prompt, num_frames=num_frames, frame_rate=fps, height=side, width=side, aspect_ratio=ratio
    )


def request_defaults():
    """Each field of vLLM's requests, and of the options inside them, with its default."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest, StreamOptions
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest
    from vllm.sampling_params import RepetitionDetectionParams, StructuredOutputsParams

    inner = {f"stream_options.{name}": value for name, value in StreamOptions()}
    for name, kind in (
        ("structured_outputs", StructuredOutputsParams),
        ("repetition_detection", RepetitionDetectionParams),
    ):
        inner |= {f"{name}.{field.name}": field.default for field in dataclasses.fields(kind) if field.init}
    requests = {"chat": ChatCompletionRequest(messages=[]), "completion": CompletionRequest(prompt="a")}
    return {route: dict(request) | inner for route, request in requests.items()}


def serve_vllm(log, *flags):
    from vllm.entrypoints.launchers.api_server.entry import main

    os.chdir(log.parent)
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.argv[1:] = map(str, flags)
    main()


def cache_model_info(*architectures):
    """On a new machine vLLM would import itself once more for each, to look at its class."""
    from vllm.model_executor.models import registry

    with mock.patch.object(registry, "_run_in_subprocess", lambda inspect: inspect()):
        for architecture in architectures:
            registry.ModelRegistry.models[architecture].inspect_model_cls()
