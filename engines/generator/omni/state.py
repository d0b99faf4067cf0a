"""How far a render's denoising has got, in a form that another process can go on from, bit for bit."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

# UniPC needs its last predictions as well as the sample. A distilled checkpoint's solver has only the last of these.
SOLVER = ("model_outputs", "timestep_list", "lower_order_nums", "last_sample", "this_order", "_step_index")

Loop = dict[str, Any]
"""The `steps` that one denoising loop has taken, and its `sample`, `generator` and `solver` after the last of them."""


def loop_after(steps: int, sample: torch.Tensor, generator: torch.Generator, scheduler: Any) -> Loop:
    """Copies no tensor, since the solver replaces them and never changes one."""
    solver = {name: getattr(scheduler, name) for name in SOLVER if hasattr(scheduler, name)}
    solver = {name: list(value) if isinstance(value, list) else value for name, value in solver.items()}
    return {"steps": steps, "sample": sample, "generator": generator.get_state(), "solver": solver}


def restore(loop: Loop, device: torch.device, generator: torch.Generator, scheduler: Any) -> torch.Tensor:
    """Gives the sample."""
    vars(scheduler).update(_with_tensors(loop["solver"], lambda tensor: tensor.to(device)))
    generator.set_state(loop["generator"])
    return loop["sample"].to(device, copy=True)


def write(loops: list[Loop], path: Path) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def set_aside(tensor: torch.Tensor) -> dict[str, str]:
        tensors[name := str(len(tensors))] = tensor.to("cpu", copy=True).contiguous()
        return {"tensor": name}

    outline = json.dumps(_with_tensors(loops, set_aside))
    save_file(tensors, path, {"loops": outline})


def read(path: Path) -> list[Loop]:
    with safe_open(path, "pt") as file:
        text = file.metadata()["loops"]
        return list(json.loads(text, object_hook=lambda v: file.get_tensor(v["tensor"]) if "tensor" in v else v))


def _with_tensors(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tensors(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_tensors(item, change) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value
