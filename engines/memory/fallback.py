"""Smaller values of the unset knobs, for one more try after an engine ran out of memory at start."""

from collections.abc import Callable, Mapping
from typing import Any

from engines.memory.reasoner import RUNGS, VLLM_SHARE, ReasonerFit, Rung
from engines.memory.savings import sets_offload

# Stands in for vLLM's own defaults, which are not known before it has started.
UNPLANNED = RUNGS[1]
LOWER_SHARE = 0.9


def smaller_reasoner(
    fit: ReasonerFit,
    given: Mapping[str, Any],
    *,
    context: int | None,
    vision_is_given: bool,
    least_share: Callable[[Rung], float] | None,
) -> ReasonerFit:
    """`context` is the model's own. `least_share` is given where the GPU, and not the share, was full."""
    planned = fit.arguments
    length = planned.get("max_model_len")
    length = (length if isinstance(length, int) else min(UNPLANNED.context, context or 4096)) // 2
    smaller = {"max_model_len": length, "max_num_seqs": max(1, planned.get("max_num_seqs", UNPLANNED.sequences) // 2)}
    if "kv_cache_memory_bytes" in planned and "max_model_len" not in given:
        smaller["kv_cache_memory_bytes"] = int(planned["kv_cache_memory_bytes"] * 0.6)
    vision_tokens = fit.vision_tokens if vision_is_given else (fit.vision_tokens or UNPLANNED.vision_tokens) // 2
    if least_share:
        share = planned.get("gpu_memory_utilization", VLLM_SHARE)
        least = least_share(Rung(length, vision_tokens or length, smaller["max_num_seqs"]))
        smaller["gpu_memory_utilization"] = min(share, max(round(share * LOWER_SHARE, 3), least))
    return ReasonerFit(planned | _unset(smaller, given), vision_tokens, devices=fit.devices)


def smaller_generator(planned: Mapping[str, Any], given: Mapping[str, Any], *, on_gpu: bool) -> dict[str, Any]:
    may_offload = on_gpu and not sets_offload(given) and given.get("enable_layerwise_offload") is None
    return _unset({"vae_use_tiling": True}, given) | (
        {"enable_layerwise_offload": True} if may_offload else dict(planned)
    )


def _unset(arguments: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if given.get(name) is None}
