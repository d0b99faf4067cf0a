"""Says what a deployment will load, where, and why: at a start, and in `plan` for GPUs that need not be there."""

import re
from collections.abc import Iterator, Sequence

from app.config.settings import Entry, Settings, SettingsError
from app.planning.deployment import Deployment, check_arguments, plan_deployment, with_remote_model
from app.planning.models import stored_checkpoint
from engines.base.arguments import as_flags
from engines.base.checkpoints import Checkpoint, Unreachable
from engines.base.errors import StartFailed
from engines.base.hardware import Gpu, Hardware
from engines.generator.engine_args import GeneratorArgs
from engines.generator.interface import GeneratorSpec, approximations
from engines.memory.footprints import GIB, gib
from engines.memory.published import PUBLISHED

MAX_GPUS = 64
# GPUs are sold as "24 GB" and hold 24 GiB.
UNITS = {"": GIB, "g": GIB, "gb": GIB, "gib": GIB, "m": 2**20, "mb": 2**20, "mib": 2**20}
OFFLOADS = {"layers": "layerwise offload", "towers": "CPU offload"}


def describe(deployment: Deployment) -> Iterator[str]:
    for index, gpu in enumerate(deployment.gpus):
        yield f"GPU {index}: {f'{gpu.name}, ' * bool(gpu.name)}{gib(gpu.total_bytes)}, {gib(gpu.free_bytes)} free"
    for reasoner in deployment.reasoners:
        place = "other hosts" if reasoner.model.entry.urls else _place(reasoner.fit.devices)
        yield f"Reasoner {reasoner.name} ({reasoner.model.family.name}) on {place}"
        yield from _details(reasoner.flags(reasoner.fit), reasoner.fit.reasons)
    for generator in deployment.generators:
        fit, workers = generator.fit, generator.fit.workers
        count = "1 worker" if len(workers) == 1 else f"{len(workers)} workers"
        yield f"Generator {generator.name}: {count} on {', '.join(dict.fromkeys(map(_place, workers))) or 'this host'}"
        accelerators = _accelerators(generator.spec) if workers else ()
        yield from _details(as_flags(fit.saving.arguments, "generator-"), [*fit.reasons, *accelerators])
    if deployment.host.total:
        yield f"Host memory: about {deployment.host}"


def _details(flags: str, reasons: list[str]) -> Iterator[str]:
    if flags:
        yield f"  Filled in: {flags}"
    yield from (f"  {reason}" for reason in reasons)


def _place(devices: Sequence[int]) -> str:
    return f"GPU {'+'.join(map(str, devices))}" if devices else "the CPU"


def _accelerators(spec: GeneratorSpec) -> Iterator[str]:
    args = GeneratorArgs.of(spec.arguments)
    degrees = {
        "CFG parallel": args.cfg_parallel_size,
        "Ulysses": args.ulysses_degree,
        "ring": args.ring_degree,
        "all-gather": args.allgather_degree,
        "tensor parallel": args.tensor_parallel_size,
        "HSDP": args.gpu_count if args.use_hsdp else 1,
    }
    exact = [f"{name} x{degree}" for name, degree in degrees.items() if degree > 1]
    exact += [OFFLOADS[args.offload]] if args.offload else []
    lossy = approximations(spec)
    if exact:
        yield f"Lossless accelerators: {', '.join(exact)}."
    if lossy:
        yield f"Lossy accelerators, which each job names: {', '.join(lossy)}."
    if spec.on_gpu and not exact and not lossy:
        yield "No accelerator is on. `--help` lists them."


def preview(settings: Settings, sizes: Sequence[str]) -> Iterator[str]:
    settings, hardware = with_remote_model(settings), Hardware.detect()
    gpus = parse_gpus(sizes) or hardware.gpus
    if not gpus:
        cause = hardware.gpu_fault or "No NVIDIA GPU was found."
        raise SettingsError(f"{cause} Say which to plan for, as in --gpu 24GiB.")
    notes = []

    def open_checkpoint(entry: Entry) -> Checkpoint:
        if entry.model not in {named.model for named in settings.named_models()}:
            return PUBLISHED[entry.model]
        stored = stored_checkpoint(entry)
        try:
            if entry.model in PUBLISHED:
                stored.config("config.json")
        except Unreachable as error:
            notes.append(f"{entry.model} is planned by its published shape, not its own config. {error}")
            return PUBLISHED[entry.model]
        return stored

    yield "The memory plan. It is an estimate: nothing was loaded or measured."
    host_bytes = None if sizes or hardware.memory is None else hardware.memory.available_bytes
    deployment = plan_deployment(settings, gpus, open_checkpoint, host_bytes)
    try:
        check_arguments(deployment)
    except StartFailed as error:
        notes.append(f"The engine arguments were not checked. {error}")
    yield from describe(deployment)
    yield from (f"Notice: {notice}" for notice in dict.fromkeys([*deployment.notices, *notes]))


def parse_gpus(sizes: Sequence[str]) -> tuple[Gpu, ...]:
    totals: list[int] = []
    for text in (text for size in sizes for text in size.split(",")):
        found = re.fullmatch(r"(?:(\d{1,3})[x*])?(\d{1,7}(?:\.\d+)?)([a-z]*)", text.lower().replace(" ", ""))
        total = int(float(found[2]) * UNITS.get(found[3], 0)) if found else 0
        count = int(found[1] or 1) if found else 0
        if not GIB <= total <= 1024 * GIB or not 0 < count <= MAX_GPUS - len(totals):
            raise SettingsError(f"--gpu {text!r} is not up to {MAX_GPUS} GPUs of a usual size. Write 24GiB or 8x80GiB.")
        totals += [total] * count
    return tuple(Gpu(f"GPU-{index}", total, total) for index, total in enumerate(totals))
