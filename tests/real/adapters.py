"""The gateway's engine adapters, with no server around them. Each function is for a forked process."""

from unittest import mock

import numpy as np

from engines.base.errors import BadArgument
from engines.reasoner.family import OTHER, QWEN3_VL
from engines.reasoner.interface import ReasonerSpec, TimedFrames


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


def prefill_chunks(*operators_arguments):
    from engines.reasoner.vllm.arguments import for_engine

    specs = (ReasonerSpec("a", "a", QWEN3_VL, True, arguments) for arguments in operators_arguments)
    return [for_engine(spec).long_prefill_token_threshold for spec in specs]


def patches_against_stock(checkpoint, cases):
    """For each dtype and operator's options: do a Qwen3-VL's patches equal vLLM's own, and were they cut as bytes?"""
    import torch
    from vllm.config import ModelConfig
    from vllm.multimodal import MULTIMODAL_REGISTRY

    from engines.reasoner.vllm import hooks

    frames = np.random.default_rng(0).integers(0, 256, (7, 96, 160, 3), np.uint8)
    videos = [
        (chosen, TimedFrames(chosen, list(range(len(chosen))), 1).metadata() | {"do_sample_frames": False})
        for chosen in (frames[:6], frames[:, :64])
    ]

    def patches(dtype, options):
        config = ModelConfig(str(checkpoint), dtype=dtype, mm_processor_kwargs=options)
        processor = MULTIMODAL_REGISTRY.create_processor(config)
        items = processor.info.parse_mm_data({"video": videos})
        inputs = processor("<|vision_start|><|video_pad|><|vision_end|>" * 2, items, None, {"do_resize": False})
        return torch.cat([video["pixel_values_videos"].data for video in inputs["mm_kwargs"]["video"]])

    def compared(case, expected):
        with mock.patch.object(hooks, "_normalized", wraps=hooks._normalized) as from_bytes:
            ours = patches(*case)
        return ours.dtype == expected.dtype and torch.equal(ours, expected), from_bytes.called

    stock = [patches(*case) for case in cases]
    hooks.register_qwen3_processor()
    return list(map(compared, cases, stock))
