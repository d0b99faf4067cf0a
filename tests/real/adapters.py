"""The gateway's engine adapters, with no server around them. Each function is for a forked process."""

import asyncio
from dataclasses import replace
from unittest import mock

import numpy as np

from engines.base.errors import BadArgument
from engines.base.hardware import Hardware
from engines.base.processes import prepare_environment
from engines.generator.interface import GeneratorSpec, Inputs, RenderBudget
from engines.generator.request import GenerationRequest, Shape
from engines.reasoner.family import OTHER
from engines.reasoner.interface import ReasonerSpec

FIELDS = {"width": 320, "height": 64, "num_inference_steps": 1, "guidance_scale": 1, "flow_shift": 3, "seed": 1}


def differences_under_a_budget(checkpoint, scratch):
    """Renders two videos with no limit, and then within a budget that holds only the shorter one untiled."""
    on_gpu = Hardware.detect().on_gpu
    prepare_environment(on_gpu=on_gpu, scratch=scratch)
    return asyncio.run(_differences(str(checkpoint), on_gpu))


async def _differences(checkpoint, on_gpu):
    from engines.generator.omni.engine import OmniGenerator

    async def video(frames):
        request = GenerationRequest(modality="video", prompt="a", negative_prompt="", num_frames=frames, **FIELDS)
        return (await generator.render(request, 1, Inputs(), lambda _: None)).frames

    spec = GeneratorSpec(checkpoint, on_gpu, "off", arguments={"enable_cpu_offload": True})
    generator = OmniGenerator(spec)
    try:
        unlimited = [await video(frames) for frames in (9, 5)]
        budget = RenderBudget(0, 1, False, 1)
        generator._spec = replace(spec, untiled_budget=replace(budget, size=budget.need(Shape(320, 64, 5))))
        return [np.abs(await video(len(whole)) - whole).max() for whole in unlimited]
    finally:
        generator.shutdown()


def refusals(cases):
    """For each role and its arguments, why the engine refuses them, or None."""
    from engines.generator.omni import arguments as generator
    from engines.reasoner.vllm import arguments as reasoner

    def refusal(role, arguments):
        try:
            {"generator": generator, "reasoner": reasoner}[role].check(arguments)
        except BadArgument as error:
            return str(error)

    return [refusal(*case) for case in cases]


def dtypes_on_cpus(*instruction_sets):
    import torch

    from engines.reasoner.vllm import arguments

    assert torch.cpu.get_capabilities().keys() & {"avx512_bf16", "bf16"}
    spec = ReasonerSpec(name="a", source="a", family=OTHER, on_gpu=False, arguments={})
    dtypes = []
    for instructions in instruction_sets:
        # For our module alone: vLLM would load kernels that this CPU cannot run.
        with mock.patch.object(arguments, "torch", **{"cpu.get_capabilities.return_value": instructions}):
            dtypes.append(arguments.for_engine(spec).dtype)
    return dtypes
