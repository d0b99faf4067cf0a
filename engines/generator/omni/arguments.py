"""Turns a generator's spec into AsyncOmni's keyword arguments. Run as a module, it checks an operator's."""

from dataclasses import fields
from typing import Any

from pydantic import ValidationError
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm_omni.config.omni_config import normalize_and_validate_diffusion_engine_ingress_kwargs
from vllm_omni.diffusion.data import DiffusionCacheConfig, DiffusionParallelConfig, OmniDiffusionConfig
from vllm_omni.diffusion.offloader.config import parse_diffusion_offload_config
from vllm_omni.entrypoints.cli.serve import OmniServeCommand

from engines.base.arguments import Arguments, UnknownArgument, merged, options_of, parse, run_check, spell
from engines.base.errors import BadArgument
from engines.base.validation import suggest
from engines.generator.interface import GeneratorSpec
from engines.generator.omni.plugin import PIPELINE

# The stock five minutes are too few for large weights on a slow disk.
TIMEOUTS = {"init_timeout": 6 * 3600, "stage_init_timeout": 6 * 3600}
REFUSED = {
    "model": "is set by the gateway. Use --generator.",
    "model_class_name": "is set by the gateway. Remove it.",
    "guardrails": "is set by the gateway. Use --guardrails.",
    "custom_pipeline_args": "would replace the pipeline that lets a render be stopped. Remove it.",
    "parallel_config": "would hide the number of GPUs from the memory plan. Give its values one by one.",
    "flow_shift": "is part of each request, which would override it. Remove it.",
    "default_sampling_params": "would be overridden by each request. Use the gateway's default_* settings.",
    "gpu_memory_utilization": "does not limit the memory of a Cosmos3 render. Use max_render_pixels.",
}


def check(arguments: Arguments) -> dict[str, Any]:
    """The arguments with the types that the engine's own parser gives them."""
    parser = OmniServeCommand().subparser_init(FlexibleArgumentParser().add_subparsers())
    options = options_of(parser)
    configured = {field.name for config in (OmniDiffusionConfig, DiffusionParallelConfig) for field in fields(config)}
    omni_group = next(group for group in parser._action_groups if group.title == "OmniConfig")
    known = {*configured, *TIMEOUTS, "quantization"}
    known |= {name for name, action in options.items() if action in omni_group._group_actions}
    model_config = arguments.get("model_config")
    for name in [*arguments, *({"guardrails"} & model_config.keys() if isinstance(model_config, dict) else ())]:
        if name in REFUSED:
            raise BadArgument(f"{spell(name)} {REFUSED[name]}")
        if name not in known:
            raise UnknownArgument(name, known - REFUSED.keys())
    parsed = parse(parser, {name: value for name, value in arguments.items() if name in options})
    typed = {}
    for name, value in arguments.items():
        key = options[name].dest if name in options else name
        typed[key] = getattr(parsed, key) if name in options else value
        if key not in TIMEOUTS and not _reaches_the_model(key, typed[key]):
            raise BadArgument(f"{spell(name)} has no effect on a Cosmos3 engine that the gateway runs. Remove it.")
    _check_accelerators(typed, arguments.get("cache_config"))
    return typed


def _check_accelerators(typed: Arguments, cache_config: object) -> None:
    """The engine would drop a misspelt cache option, and find the rest only as it starts."""
    known = [field.name for field in fields(DiffusionCacheConfig) if not field.name.startswith("_")]
    for name in cache_config if isinstance(cache_config, dict) else ():
        if name not in known:
            raise BadArgument(f"cache-config has no option {name}. {suggest(name, known)}")
    try:
        DiffusionParallelConfig.from_stage_overrides(typed)
        parse_diffusion_offload_config(typed.get("diffusion_offload_config"))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadArgument(str(first.get("ctx", {}).get("error", first["msg"]))) from error
    except (ValueError, TypeError) as error:
        raise BadArgument(str(error)) from error


def for_engine(spec: GeneratorSpec) -> dict[str, Any]:
    ours = {
        "model": spec.source,
        "model_class_name": PIPELINE,
        "model_config": {"guardrails": spec.guardrails != "off"},
        **TIMEOUTS,
        **({} if spec.on_gpu else {"enforce_eager": True, "dtype": "float32"}),
    }
    return merged(ours, check(spec.arguments) if spec.arguments else {})


def _reaches_the_model(name: str, value: object) -> bool:
    try:
        return bool(normalize_and_validate_diffusion_engine_ingress_kwargs({name: value}, stage_id=0))
    except (ValueError, TypeError) as error:
        raise BadArgument(f"{spell(name)}: {error}") from error


if __name__ == "__main__":
    run_check(check)
