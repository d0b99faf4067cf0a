"""The stock Cosmos3 pipeline, made to report its progress and its guardrails, and to stop.

The engine finds the class and the three functions by name, so they keep theirs. Its other hook,
`custom_pipeline_args`, silently turns off VAE tiling, quantisation and step caching.

Checking for cancellation is a collective call, so it stands only where every rank passes equally often.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

from torch import distributed
from vllm_omni.diffusion.cancellation import check_request_cancellation
from vllm_omni.diffusion.models.cosmos3 import pipeline_cosmos3 as stock
from vllm_omni.errors import OmniClientError

from engines.base.errors import RenderFailed
from engines.generator.events import EVENT_FILE, FRAMES, TEXT, Event, send
from engines.generator.guardrails import NoVerdict, SafetyChecker
from engines.generator.omni.plugin import MUST_TILE

get_cosmos3_ir_op_priority_func = stock.get_cosmos3_ir_op_priority_func

# The pipeline closes each prompt with these, after it has cut it.
CLOSING_TOKENS = 2


def get_cosmos3_pre_process_func(od_config: Any) -> Callable[[Any], Any]:
    # Not at the top, since it takes seconds and the ranks have no use for it.
    from vllm_omni.diffusion.models.cosmos3 import guardrails

    guardrails.CosmosSafetyChecker = _safety_checker
    pre_process = stock.get_cosmos3_pre_process_func(od_config)

    def guarded(request: Any) -> Any:
        sampling = request.sampling_params
        # A word list that has "dummy" would refuse the warm-up, and so stop the start.
        if EVENT_FILE in (sampling.extra_args or {}) and guardrails.is_guardrails_enabled(od_config, sampling):
            texts = {"prompt": request.prompt["prompt"], "system_prompt": sampling.extra_args.get("system_prompt")}
            try:
                _safety_checker().check({name: text for name, text in texts.items() if text})
            except RenderFailed as refusal:
                # No other error keeps its code on the way through the engine.
                raise OmniClientError(str(refusal), error_type=refusal.code) from refusal
            except NoVerdict as failure:
                _report(sampling, Event("unguarded", str(failure)))
            else:
                _report(sampling, Event("guarded", TEXT))
        return pre_process(request)

    return guarded


def get_cosmos3_post_process_func(od_config: Any) -> Callable[..., Any]:
    from vllm_omni.diffusion.models.cosmos3 import guardrails

    post_process = stock.get_cosmos3_post_process_func(od_config)

    def guarded(output: Any, sampling_params: Any) -> Any:
        if not guardrails.is_guardrails_enabled(od_config, sampling_params):
            return post_process(output, sampling_params=sampling_params)
        before = _safety_checker().videos_checked
        try:
            processed = post_process(output, sampling_params=sampling_params)
        except RenderFailed as refusal:
            raise OmniClientError(str(refusal), error_type=refusal.code) from refusal
        if _safety_checker().videos_checked > before:
            _report(sampling_params, Event("guarded", FRAMES))
        return processed

    return guarded


@cache
def _safety_checker() -> SafetyChecker:
    return SafetyChecker(import_module("cosmos_guardrail").CosmosSafetyChecker())


def _report(sampling: Any, event: Event) -> None:
    """The warm-up has no event file."""
    if path := (sampling.extra_args or {}).get(EVENT_FILE):
        send(path, event)


class Cosmos3OmniDiffusersPipeline(stock.Cosmos3OmniDiffusersPipeline):
    supports_request_cancellation = True

    def forward(self, req: Any) -> Any:
        self._request_sampling = sampling = req.sampling_params
        self._prompt_names = iter(("prompt", "negative_prompt"))
        self.vae.use_tiling = self.od_config.vae_use_tiling or bool((sampling.extra_args or {}).get(MUST_TILE))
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

    def combine_multi_branch_cfg_noise(self, predictions: Any, true_cfg_scale: Any, cfg_normalize: bool = False) -> Any:
        if isinstance(true_cfg_scale, dict) and true_cfg_scale.get("branch_mode") == "control_and_text":
            # Text guidance is applied on top, and would multiply what the control adds. NVIDIA's framework adds
            # (control - 1) * (with the control - without it) at any text guidance. That is above 1 in this mode.
            control, text = true_cfg_scale["control_guidance"], true_cfg_scale["guidance_scale"]
            true_cfg_scale = true_cfg_scale | {"control_guidance": 1 + (control - 1) / text}
        return super().combine_multi_branch_cfg_noise(predictions, true_cfg_scale, cfg_normalize)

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
        if not distributed.is_initialized() or distributed.get_rank() == 0:
            _report(self._request_sampling, event)
