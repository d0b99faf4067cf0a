"""Renders two videos with no limit, and then in room that holds the shorter whole. Arguments: CHECKPOINT FOLDER."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from engines.base.hardware import Hardware
from engines.base.processes import prepare_environment
from engines.generator.budget import RenderBudget, RenderSize
from engines.generator.interface import GeneratorSpec, Inputs
from engines.generator.request import GenerationRequest

KNOBS = {"width": 320, "height": 64, "num_inference_steps": 1, "guidance_scale": 1, "flow_shift": 3, "seed": 1}


async def render(checkpoint, on_gpu):
    from engines.generator.omni.engine import OmniGenerator

    async def video(frames):
        request = GenerationRequest(modality="video", prompt="a", negative_prompt="", num_frames=frames, **KNOBS)
        return (await generator.render(request, 1, Inputs(), lambda _: None)).frames

    spec = GeneratorSpec(checkpoint, on_gpu, "off", arguments={"enable_cpu_offload": True})
    generator = OmniGenerator(spec)
    try:
        roomy = [await video(frames) for frames in (9, 5)]
        room = RenderBudget(0, 1, False, 1)
        generator._spec = replace(spec, untiled_budget=replace(room, size=room.need(RenderSize(320, 64, 5))))
        return [np.abs(await video(len(whole)) - whole).max() for whole in roomy]
    finally:
        generator.shutdown()


if __name__ == "__main__":
    checkpoint, folder = sys.argv[1:]
    on_gpu = Hardware.detect().on_gpu
    prepare_environment(on_gpu=on_gpu, scratch=Path(folder))
    np.save(Path(folder, "differences.npy"), asyncio.run(render(checkpoint, on_gpu)))
