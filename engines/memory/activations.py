"""What the transformer holds on one GPU while it denoises, in bytes for each pixel of each frame."""

import math

from engines.generator.engine_args import CacheArgs, GeneratorArgs
from engines.memory.footprints import BF16, PIXELS_PER_LATENT_TOKEN, GeneratorFootprint

GUIDED_PASSES = 2


def activations(model: GeneratorFootprint, knobs: GeneratorArgs, sequence_degree: int) -> float:
    """Every GPU has the whole sequence before and after the layers, and all the width between two of them."""
    inside_a_layer = (4 * model.hidden + 3 * model.intermediate) / knobs.tensor_parallel_size
    return _per_pixel(2 * model.hidden + (2 * model.hidden + inside_a_layer) / sequence_degree)


def step_cache(model: GeneratorFootprint, knobs: GeneratorArgs, sequence_degree: int) -> float:
    """Copies of the hidden states: some for each pass that runs on the GPU, and one in the making."""
    if not knobs.caches_steps:
        return 0
    config, passes = knobs.cache_config or CacheArgs(), math.ceil(GUIDED_PASSES / knobs.cfg_parallel_size)
    if knobs.cache_backend == "sea_cache":
        # It stands outside the layers, where the sequence is whole.
        return _per_pixel(model.hidden * (1 + passes * (config.sea_residual_order + 1)))
    copies = 2 + 2 * (config.taylorseer_order + 1) * config.enable_taylorseer
    return _per_pixel(model.hidden * (1 + passes * copies) / sequence_degree)


def _per_pixel(numbers_per_token: float) -> float:
    return BF16 * numbers_per_token / PIXELS_PER_LATENT_TOKEN
