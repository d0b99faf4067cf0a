"""Reads vLLM-Omni's ways to name a quantisation: a method, a table with one, or a table of components."""

from collections.abc import Mapping
from typing import Any

# The tower that reads the prompt, and the one that renders.
TOWERS = ("language_model", "gen_layers")
WHOLE_MODEL = ("transformer", "default")
# The others read a checkpoint that is quantised already, or need other hardware than NVIDIA's.
WHILE_LOADING = ("fp8", "int8", "bitsandbytes", "torchao")


def method_of(setting: Any) -> str | None:
    """Of one component. ModelOpt's checkpoints go by their number format."""
    if isinstance(setting, Mapping):
        algorithm = setting.get("quant_algo")
        setting = algorithm or setting.get("method") or setting.get("quant_method") or setting.get("quantization")
        return "fp8" if str(algorithm).startswith("FP8") else method_of(setting)
    name = str(setting).lower().replace("-", "_")
    return None if name == "none" else name


def by_component(setting: Any) -> dict[str, str | None]:
    if isinstance(setting, Mapping) and method_of(setting) is None:
        return {name: method_of(part) for name, part in setting.items()}
    return {"default": method_of(setting)}


def by_tower(setting: Any) -> list[str | None]:
    """A tower's own entry goes before the whole model's."""
    methods = by_component(setting)
    return [next((methods[name] for name in (tower, *WHOLE_MODEL) if name in methods), None) for tower in TOWERS]


def methods_in(setting: Any) -> list[str]:
    """All that reach some layer."""
    layers = [method for name, method in by_component(setting).items() if name.partition(".")[0] in TOWERS]
    return sorted({method for method in (*by_tower(setting), *layers) if method})


def stray_components(setting: Any) -> list[str]:
    return [name for name in by_component(setting) if name not in WHOLE_MODEL and name.partition(".")[0] not in TOWERS]
