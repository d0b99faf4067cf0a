"""The stock Cosmos3 pipeline, made to report its progress and to stop.

The engine finds the class and the three functions by name, so they keep theirs. Its other hook,
`custom_pipeline_args`, silently turns off VAE tiling, quantisation and step caching.

Checking for cancellation is a collective call, so it stands only where every rank passes equally often.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from vllm_omni.diffusion.cancellation import check_request_cancellation
from vllm_omni.diffusion.models.cosmos3 import guardrails
from vllm_omni.diffusion.models.cosmos3 import pipeline_cosmos3 as stock

from engines.generator.events import EVENT_FILE, Event, send

get_cosmos3_ir_op_priority_func = stock.get_cosmos3_ir_op_priority_func
get_cosmos3_post_process_func = stock.get_cosmos3_post_process_func

# The pipeline closes each prompt with these, after it has cut it.
CLOSING_TOKENS = 2


def get_cosmos3_pre_process_func(od_config: Any) -> Callable[[Any], Any]:
    pre_process = stock.get_cosmos3_pre_process_func(od_config)

    def also_guarding_the_system_prompt(request: Any) -> Any:
        text = (request.sampling_params.extra_args or {}).get("system_prompt")
        if text and guardrails.is_guardrails_enabled(od_config, request.sampling_params):
            guardrails.check_text_safety(text)
        return pre_process(request)

    return also_guarding_the_system_prompt


class Cosmos3OmniDiffusersPipeline(stock.Cosmos3OmniDiffusersPipeline):
    supports_request_cancellation = True

    def forward(self, req: Any) -> Any:
        # The warm-up has no file.
        self._event_file = (req.sampling_params.extra_args or {}).get(EVENT_FILE)
        self._prompt_names = iter(("prompt", "negative_prompt"))
        check_request_cancellation()
        return super().forward(req)

    def progress_bar(self, iterable: Iterable[Any], total: int | None = None) -> Iterator[Any]:
        self._send(Event("stage", "denoising"))
        check_request_cancellation()
        for timestep in iterable:
            yield timestep
            self._send(Event("step"))
            check_request_cancellation()
        self._send(Event("stage", "decoding"))

    def _tokenize_prompt(self, text: str, max_sequence_length: int, *args: Any, **kwargs: Any) -> Any:
        name = next(self._prompt_names, "prompt")
        ids, mask = super()._tokenize_prompt(text, max_sequence_length, *args, **kwargs)
        if ids.shape[1] - CLOSING_TOKENS == max_sequence_length:
            whole = super()._tokenize_prompt(text, sys.maxsize, *args, **kwargs)[0].shape[1] - CLOSING_TOKENS
            if whole > max_sequence_length:
                cut = f"{name} was truncated from {whole} tokens to max_sequence_length ({max_sequence_length})."
                self._send(Event("warning", cut))
        return ids, mask

    def _set_timesteps(self, *args: Any, **kwargs: Any) -> None:
        super()._set_timesteps(*args, **kwargs)
        # When the first two timesteps round to the same integer (113 steps or more at flow shift 10), the
        # scheduler takes the first step for the second and runs off the end of its schedule.
        self.scheduler.set_begin_index(0)

    def _send(self, event: Event) -> None:
        if self._event_file and stock._is_rank_zero():
            send(self._event_file, event)
