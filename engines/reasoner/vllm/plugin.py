"""A vLLM plugin, run in each of its processes. It leaves a vLLM that we did not start alone."""

import os

from engines.base.processes import OWNER_VARIABLE, watch_owner


def on_process_start() -> None:
    if OWNER_VARIABLE not in os.environ:
        return
    watch_owner()

    from engines.reasoner.vllm.hooks import register_idefics3_processors

    register_idefics3_processors()
