"""Renders with stock AsyncOmni and none of the gateway's generator code. Arguments: CHECKPOINT FOLDER CASES_JSON."""

import asyncio
import json
import os
import sys
from pathlib import Path

import numpy as np

from engines.hardware import Hardware
from tests.real.cases import REFERENCE


async def render(checkpoint, cases):
    from vllm_omni.entrypoints.async_omni import AsyncOmni
    from vllm_omni.inputs.data import OmniDiffusionSamplingParams

    options = {} if Hardware.detect().on_gpu else {"enforce_eager": True, "dtype": "float32"}
    engine = AsyncOmni(
        model=checkpoint, model_class_name="Cosmos3OmniDiffusersPipeline", model_config={"guardrails": False}, **options
    )
    results = {}
    try:
        for name, case in cases.items():
            prompt = {key: case.pop(key) for key in ("prompt", "negative_prompt")}
            prompt["modalities"] = [case.pop("modality")]
            if case.pop("reference", False):
                prompt["multi_modal_data"] = {"image": REFERENCE}
            extra_args = case.pop("extra_params") | {"flow_shift": case.pop("flow_shift")}
            sampling = OmniDiffusionSamplingParams(extra_args=extra_args, **case)
            async for output in engine.generate(prompt=prompt, request_id=name, sampling_params_list=[sampling]):
                results[name] = np.asarray(output.images[0])
    finally:
        engine.shutdown()
    return results


if __name__ == "__main__":
    checkpoint, folder, cases = sys.argv[1:]
    os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", VLLM_OMNI_SERVER_STORAGE__PATH=folder)
    for name, pixels in asyncio.run(render(checkpoint, json.loads(cases))).items():
        np.save(Path(folder, name), pixels)
