"""Holds a generator's accelerators against its checkpoint, and says which are on."""

from collections.abc import Iterator

from app.config.settings import SettingsError
from app.planning.models import GeneratorModel
from engines.generator.engine_args import GeneratorArgs
from engines.generator.interface import GeneratorSpec, approximations
from engines.memory.compatibility import cautions, conflicts

OFFLOADS = {"layers": "layerwise offload", "towers": "CPU offload"}


def check_accelerators(model: GeneratorModel, *, on_gpu: bool) -> list[str]:
    """Raises SettingsError for one that cannot work, and returns a notice for each that falls short."""
    name, knobs, footprint = model.entry.served_name, model.ask.knobs, model.ask.footprint
    if conflict := next(conflicts(knobs, footprint), None):
        raise SettingsError(f"Bad argument for {name}: {conflict}")
    return [f"For {name}, {caution}" for caution in cautions(knobs, footprint, on_gpu=on_gpu)]


def describe_accelerators(spec: GeneratorSpec) -> Iterator[str]:
    knobs = GeneratorArgs.of(spec.arguments)
    degrees = {
        "CFG parallel": knobs.cfg_parallel_size,
        "Ulysses": knobs.ulysses_degree,
        "ring": knobs.ring_degree,
        "all-gather": knobs.allgather_degree,
        "tensor parallel": knobs.tensor_parallel_size,
        "HSDP": knobs.gpu_count if knobs.use_hsdp else 1,
    }
    exact = [f"{name} x{degree}" for name, degree in degrees.items() if degree > 1]
    exact += [OFFLOADS[knobs.offload]] if knobs.offload else []
    lossy = approximations(spec)
    if exact:
        yield f"Lossless accelerators: {', '.join(exact)}."
    if lossy:
        yield f"Lossy accelerators, which each job names: {', '.join(lossy)}."
    if spec.on_gpu and not exact and not lossy:
        yield "No accelerator is on. `--help` lists them."
