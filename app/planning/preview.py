"""The plan for GPUs that need not be there."""

import re
from collections.abc import Iterator, Sequence

from app.config.settings import Entry, Settings, SettingsError
from app.planning.checks import Probes, check_arguments
from app.planning.deployment import plan_deployment
from app.planning.models import stored_checkpoint
from app.planning.remote import with_remote_model
from app.planning.report import describe
from engines.base.checkpoints import Checkpoint, Unreachable
from engines.base.errors import StartFailed
from engines.base.gpus import Gpu
from engines.memory.footprints import GIB
from engines.memory.published import PUBLISHED

MOST_GPUS = 64
# GPUs are sold as "24 GB" and hold 24 GiB.
UNITS = {"": GIB, "g": GIB, "gb": GIB, "gib": GIB, "m": 2**20, "mb": 2**20, "mib": 2**20}


def preview(settings: Settings, sizes: Sequence[str], probes: Probes) -> Iterator[str]:
    settings, hardware = with_remote_model(settings), probes.detect_hardware()
    gpus = parse_gpus(sizes) or hardware.gpus
    if not gpus:
        raise SettingsError(
            f"{hardware.gpu_fault or 'No NVIDIA GPU was found.'} Say which to plan for, as in --gpu 24GiB."
        )
    named = {entry.model for entry in (*(settings.named_reasoners() or ()), *(settings.named_generators() or ()))}
    notes = []

    def open_checkpoint(entry: Entry) -> Checkpoint:
        if entry.model not in named:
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
        check_arguments(deployment, probes.check_arguments)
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
        if not GIB <= total <= 1024 * GIB or not 0 < count <= MOST_GPUS - len(totals):
            raise SettingsError(
                f"--gpu {text!r} is not up to {MOST_GPUS} GPUs of a usual size. Write 24GiB or 8x80GiB."
            )
        totals += [total] * count
    return tuple(Gpu(f"GPU-{index}", total, total) for index, total in enumerate(totals))
