"""A vLLM-Omni plugin, run in each of its processes. It leaves an engine that we did not start alone."""

import os

from engines.base.processes import watch_owner

PIPELINE = "Cosmos3OmniDiffusersPipeline"
# In a request's extra_args: it would not fit unless the VAE works in tiles.
MUST_TILE = "_cosmos_gateway_must_tile"
# Likewise: nobody wants its video.
ACTIONS_ONLY = "_cosmos_gateway_actions_only"
# Likewise: the first row of its actions, and the height and width of its view without the padding.
ROBOT_STATE = "_cosmos_gateway_robot_state"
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
