"""The stock Cosmos3 pipeline, made stoppable.

The engine finds the class and the three functions by name, so they keep theirs. Its other hook,
`custom_pipeline_args`, silently turns off VAE tiling, quantisation and step caching.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from vllm_omni.diffusion.cancellation import check_request_cancellation
from vllm_omni.diffusion.models.cosmos3 import pipeline_cosmos3 as stock

get_cosmos3_ir_op_priority_func = stock.get_cosmos3_ir_op_priority_func
get_cosmos3_post_process_func = stock.get_cosmos3_post_process_func
get_cosmos3_pre_process_func = stock.get_cosmos3_pre_process_func


class Cosmos3OmniDiffusersPipeline(stock.Cosmos3OmniDiffusersPipeline):
    supports_request_cancellation = True

    def progress_bar(self, iterable: Iterable[Any], total: int | None = None) -> Iterator[Any]:
        for timestep in iterable:
            check_request_cancellation()
            yield timestep

    def _set_timesteps(self, *args: Any, **kwargs: Any) -> None:
        super()._set_timesteps(*args, **kwargs)
        # When the first two timesteps round to the same integer (113 steps or more at flow shift 10), the
        # scheduler takes the first step for the second and runs off the end of its schedule.
        self.scheduler.set_begin_index(0)
