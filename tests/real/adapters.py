"""The gateway's engine adapters, with no server around them. Each function is for a forked process."""

from unittest import mock

from engines.base.errors import BadArgument
from engines.reasoner.family import OTHER
from engines.reasoner.interface import ReasonerSpec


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
