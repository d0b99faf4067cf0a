"""A vLLM-Omni plugin, run in each of its processes. It leaves an engine that we did not start alone."""

import os

from engines.base.processes import watch_owner

PIPELINE = "Cosmos3OmniDiffusersPipeline"
# In a request's extra_args: it would not fit unless the VAE works in tiles.
MUST_TILE = "_cosmos_gateway_must_tile"
OURS_VARIABLE = "_COSMOS_GATEWAY_GENERATOR"


def claim_engine() -> None:
    os.environ[OURS_VARIABLE] = "1"
    on_process_start()


def on_process_start() -> None:
    if OURS_VARIABLE not in os.environ:
        return
    watch_owner()

    from vllm_omni.diffusion.registry import register_diffusion_model

    register_diffusion_model(PIPELINE, "engines.generator.omni.pipeline", PIPELINE)
