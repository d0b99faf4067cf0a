"""Turns a reasoner's spec into vLLM's parsed arguments. Run as a module, it checks an operator's."""

from argparse import Namespace
from typing import Any

import torch
from jinja2 import TemplateSyntaxError
from transformers.utils.chat_template_utils import _compile_jinja_template
from vllm import AsyncEngineArgs
from vllm.entrypoints.launchers.cli_args import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser

from engines.base.arguments import Arguments, UnknownArgument, merged, options_of, parse, run_check, spell
from engines.base.errors import BadArgument
from engines.reasoner.interface import ReasonerSpec

# Those of `vllm serve` that act on the chat layer. Its others belong to an HTTP server that we do not run.
CHAT_LAYER = {
    *("chat_template", "chat_template_content_format", "default_chat_template_kwargs", "response_role"),
    *("enable_auto_tool_choice", "tool_call_parser", "exclude_tools_when_tool_choice_none"),
    *("enable_force_include_usage", "enable_prompt_tokens_details", "enable_per_request_metrics"),
    *("enable_log_deltas", "enable_log_outputs", "log_error_stack", "max_log_len"),
    *("fingerprint_mode", "fingerprint_value", "return_tokens_as_token_ids"),
}
SET_BY_GATEWAY = {
    "model": "Use --reasoner.",
    "served_model_name": "Use --alias, or `name` in a [[reasoners]] table.",
    "device_ids": "Use --reasoner-devices.",
    "allowed_local_media_path": "Use the gateway's own --allowed-local-media-path.",
    "allowed_media_domains": "Use --allowed-media-host.",
}
# The dummy video of Qwen2.5-VL's profile run has this many pairs of frames, each of the largest size.
PROFILED_PAIRS = 7
# The most of one prompt in a step. vLLM's smallest default step has 2,048 tokens, so a chat finds room beside it.
PREFILL_CHUNK = 1792
# torch claims bfloat16 on any CPU with AVX-512, and without one of these emulates it more slowly than it runs float32.
BFLOAT16_INSTRUCTIONS = ("amx_bf16", "avx512_bf16", "bf16")


def check(arguments: Arguments) -> None:
    parser = make_arg_parser(FlexibleArgumentParser())
    everything = options_of(parser)
    usable = {*options_of(AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())), *CHAT_LAYER} - {"help"}
    for name in arguments:
        if name in SET_BY_GATEWAY:
            raise BadArgument(f"{spell(name)} is set by the gateway. {SET_BY_GATEWAY[name]}")
        if name in everything and name not in usable:
            raise BadArgument(f"{spell(name)} belongs to vLLM's own HTTP server, which does not run here. Remove it.")
        if name not in usable:
            raise UnknownArgument(name, usable - SET_BY_GATEWAY.keys())
    parse(parser, arguments)
    if template := arguments.get("chat_template"):
        try:
            _compile_jinja_template(template)
        except TemplateSyntaxError as error:
            raise BadArgument(f"the chat template has a mistake on line {error.lineno}: {error.message}") from error


def for_engine(spec: ReasonerSpec) -> Namespace:
    ours: dict[str, Any] = {
        "model": spec.source,
        "served_model_name": spec.name,
        # The model's whole context, or as much of it as the KV cache holds.
        "max_model_len": "auto",
        "enable_prompt_tokens_details": True,
        # So that a chat passes the windows of an analysis that wait for room in the KV cache.
        "scheduling_policy": "priority",
        # About as many videos as the frame cache holds. An analysis would fill vLLM's own 4 GiB of host memory.
        "mm_processor_cache_gb": 1,
        # Left on "auto", vLLM picks a backend for each request but keeps using the first one that it built.
        # A small model that may pad JSON with white space often never ends it.
        "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
    }
    if size := _largest_size(spec):
        ours["mm_processor_kwargs"] = {"size": size}
    if not spec.family.takes_video:
        # Where a template takes plain text, vLLM would move every frame to the front, away from its label.
        ours["interleave_mm_strings"] = True
    if not spec.on_gpu:
        ours |= {"enforce_eager": True, "distributed_executor_backend": "uni"}
        if not any(map(torch.cpu.get_capabilities().get, BFLOAT16_INSTRUCTIONS)):
            ours["dtype"] = "float32"
    if _chooses_a_backend(spec.arguments):
        del ours["structured_outputs_config"]
    namespace = parse(make_arg_parser(FlexibleArgumentParser()), merged(ours, spec.arguments))
    if spec.family.takes_video and "long_prefill_token_threshold" not in spec.arguments and _chunks_prefills(namespace):
        namespace.long_prefill_token_threshold = PREFILL_CHUNK
    namespace.device_ids = list(spec.devices) or None
    return namespace


def _chunks_prefills(parsed: Namespace) -> bool:
    """vLLM applies a threshold even where chunks are turned off, and refuses one that is longer than the context."""
    is_turned_off = parsed.enable_chunked_prefill is False or parsed.disable_chunked_mm_input
    return not is_turned_off and not 0 < (parsed.max_model_len or 0) < PREFILL_CHUNK


def _chooses_a_backend(arguments: Arguments) -> bool:
    config = arguments.get("structured_outputs_config")
    return isinstance(config, dict) and config.get("backend", "guidance") != "guidance"


def _largest_size(spec: ReasonerSpec) -> dict[str, int] | None:
    family = spec.family
    if family.tile_side is not None:
        return {"longest_edge": family.tile_side}
    if spec.vision_tokens is None or not family.takes_video:
        return None
    # Our frames skip vLLM's resizing, so this sizes only the profile run and the encoder cache.
    tokens = -(-spec.vision_tokens // PROFILED_PAIRS) if family.tells_time_by == "positions" else spec.vision_tokens
    return {"shortest_edge": family.token_side**2, "longest_edge": max(4, tokens) * family.token_side**2}


if __name__ == "__main__":
    run_check(check)
