"""Renders with stock AsyncOmni and none of the gateway's generator code. Arguments: CHECKPOINT FOLDER LORA."""

import asyncio
import os
import sys
from pathlib import Path

import numpy as np

from engines.base.hardware import Hardware
from tests.real.cases import DIRECT_CALLS


async def render(checkpoint, cases):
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
                case |= {"lora_request": LoRARequest("style", 1, sys.argv[3]), "lora_scale": scale}
            extra_args = case.pop("extra_params")
            extra_args = extra_args | ({"flow_shift": case.pop("flow_shift")} if "flow_shift" in case else {})
            sampling = OmniDiffusionSamplingParams(extra_args=extra_args, **case)
            async for output in engine.generate(prompt=prompt, request_id=name, sampling_params_list=[sampling]):
                others = {key: (output.multimodal_output or {}).get(key) for key in ("audio", "actions")}
                results[name] = {"pixels": output.images[0]} | {key: v for key, v in others.items() if v is not None}
    finally:
        engine.shutdown()
    return results


if __name__ == "__main__":
    checkpoint, folder, _ = sys.argv[1:]
    os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", VLLM_OMNI_SERVER_STORAGE__PATH=folder)
    for name, arrays in asyncio.run(render(checkpoint, DIRECT_CALLS)).items():
        np.savez(Path(folder, name), **arrays)
