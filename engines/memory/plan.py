"""The memory plan: a pure function of the GPUs, the checkpoints' sizes and what the operator has set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engines.base.errors import StartFailed
from engines.base.hardware import Gpu
from engines.memory.footprints import GIB, HostNeed, gib
from engines.memory.generator import GeneratorDemand, GeneratorFit, Saving
from engines.memory.reasoner import ReasonerDemand, ReasonerFit

Demand = ReasonerDemand | GeneratorDemand
# Kept free on each GPU, for the error in our estimates.
SLACK_SHARE = 0.03
MIN_SLACK = GIB // 2


class DoesNotFit(StartFailed):
    pass


@dataclass(frozen=True)
class Machine:
    gpus: Sequence[Gpu]
    host_bytes: int | None = None
    """What is available of the host's memory, where that is known."""

    def holds(self, need: HostNeed) -> bool:
        return self.host_bytes is None or need.total <= self.host_bytes


@dataclass(frozen=True)
class MemoryPlan:
    """In the order of the demands."""

    reasoners: list[ReasonerFit]
    generators: list[GeneratorFit]
    idles_a_gpu: bool = False
    """While two engines share another."""

    @property
    def mixes_roles(self) -> bool:
        """Whether a reasoner and a generator share a GPU."""
        rendering = {device for fit in self.generators for worker in fit.workers for device in worker}
        return any(rendering.intersection(fit.devices) for fit in self.reasoners)

    @property
    def host(self) -> HostNeed:
        needs = [fit.host for fit in self.reasoners] + [fit.host for fit in self.generators for _ in fit.workers]
        return HostNeed(*map(sum, zip(*needs, strict=True)))


@dataclass(frozen=True, eq=False)
class _Engine:
    """A reasoner, or one worker of a generator."""

    demand: Demand
    devices: tuple[int, ...]


def plan_memory(
    machine: Machine, demands: Sequence[Demand], saving: Saving, *, keeps_context: bool, check: bool = True
) -> MemoryPlan:
    """Each generator takes the cheapest saving up to this one that makes it fit.

    Raises DoesNotFit. Without `check`, only for too few GPUs.
    """
    reasoners = [demand for demand in demands if isinstance(demand, ReasonerDemand)]
    generators = [replace(demand, max_saving=saving) for demand in demands if isinstance(demand, GeneratorDemand)]
    # A spare GPU gets no worker that the host has no memory for.
    for spare_workers in reversed(range(len(machine.gpus))):
        placement = _Placement(machine.gpus, check, spare_is_for_renders=saving.tiles and keeps_context)
        sized = list(map(placement.keeping_context, reasoners)) if keeps_context else reasoners
        plan = placement.arrange(sized, generators, spare_workers)
        if machine.holds(plan.host):
            return plan
    offloading = [demand.name for demand, fit in zip(generators, plan.generators, strict=True) if fit.saving.offload]
    if check and offloading:
        raise DoesNotFit(
            f"{offloading[0]} fits the GPU with offload, but the host has {gib(machine.host_bytes or 0)} of memory "
            f"available, and would need about {plan.host}."
        )
    return plan


class _Placement:
    def __init__(self, gpus: Sequence[Gpu], check: bool, *, spare_is_for_renders: bool) -> None:
        self._spare_is_for_renders = spare_is_for_renders
        self._gpus, self._devices = gpus, range(len(gpus))
        self._check = check
        self._engines: list[_Engine] = []
        self._settled: dict[_Engine, float] = {}

    def keeping_context(self, demand: ReasonerDemand) -> ReasonerDemand:
        emptiest = max(self._allowed(demand), key=self._spare)
        return demand.keeping_context(self._gpus[emptiest], self._spare(emptiest))

    def arrange(
        self, reasoners: Sequence[ReasonerDemand], generators: Sequence[GeneratorDemand], spare_workers: int
    ) -> MemoryPlan:
        wanted: list[Demand] = [*reasoners]
        for generator in generators:
            wanted += [generator] * (generator.replicas or max(1, len(generator.devices) // generator.args.gpu_count))
        for demand in sorted(wanted, key=self._hardest_first):
            self._place(demand)
        growing = [demand for demand in generators if demand.replicas is None and not demand.devices]
        self._fill_spare_gpus(growing, len(wanted) + spare_workers)
        counts = [len(self._on(device)) for device in self._devices]
        return MemoryPlan(
            [self._fit_reasoner(demand) for demand in reasoners],
            [self._fit_generator(demand) for demand in generators],
            idles_a_gpu=min(counts) == 0 and max(counts) > 1,
        )

    def _hardest_first(self, demand: Demand) -> tuple[float, ...]:
        choices = sum(self._takes(device, demand) for device in self._devices)
        minimum = demand.minimum(max(self._gpus, key=lambda gpu: gpu.total_bytes))
        return not demand.devices, -demand.args.gpu_count, choices, -minimum

    def _place(self, demand: Demand) -> None:
        allowed, count = self._allowed(demand), demand.args.gpu_count
        if count > len(allowed):
            raise DoesNotFit(f"{demand.name} is split over {count} GPUs by its arguments, but has {len(allowed)}.")

        def preference(device: int) -> tuple[object, ...]:
            # Among GPUs alike, the first is left for a reasoner.
            order = (device == 0, device) if demand.role == "generator" else (False, device)
            return not self._takes(device, demand), len(self._on(device)), -round(self._spare(device) / GIB), order

        devices = tuple(sorted(sorted(allowed, key=preference)[:count]))
        if self._check and (full := [device for device in devices if not self._takes(device, demand)]):
            raise DoesNotFit(self._explain(demand, full[0]))
        self._engines.append(_Engine(demand, devices))

    def _fill_spare_gpus(self, demands: list[GeneratorDemand], max_engines: int) -> None:
        for demand in demands * len(self._gpus):
            spare = [device for device in self._devices if not self._on(device) and self._takes(device, demand)]
            if len(spare) >= demand.args.gpu_count and len(self._engines) < max_engines:
                self._engines.append(_Engine(demand, tuple(spare[: demand.args.gpu_count])))

    def _fit_reasoner(self, demand: ReasonerDemand) -> ReasonerFit:
        (engine,) = self._of(demand)
        others = [other.demand.role for device in engine.devices for other in self._on(device) if other is not engine]
        device = min(engine.devices, key=lambda device: self._allowance(engine, device))
        allowance = self._allowance(engine, device)
        fit = demand.fit(self._gpus[device], allowance, is_alone=not others, beside_generator="generator" in others)
        self._settled[engine] = min(fit.size, allowance)
        return replace(fit, devices=engine.devices)

    def _fit_generator(self, demand: GeneratorDemand) -> GeneratorFit:
        # Any worker may take any job, so the one with the least memory sets the limit.
        workers = self._of(demand)
        allowance, device = min(
            (self._allowance(worker, device), device) for worker in workers for device in worker.devices
        )
        return demand.fit(sorted(worker.devices for worker in workers), self._gpus[device], allowance)

    def _allowed(self, demand: Demand) -> Sequence[int]:
        if missing := [device for device in demand.devices if device >= len(self._gpus)]:
            raise DoesNotFit(f"{demand.name} is given device {missing[0]}, but the last one is {len(self._gpus) - 1}.")
        return demand.devices or self._devices

    def _of(self, demand: Demand) -> list[_Engine]:
        return [engine for engine in self._engines if engine.demand is demand]

    def _on(self, device: int) -> list[_Engine]:
        return [engine for engine in self._engines if device in engine.devices]

    def _holds(self, engine: _Engine, device: int) -> float:
        gpu = self._gpus[device]
        return self._settled.get(engine) or min(engine.demand.minimum(gpu), gpu.total_bytes)

    def _slack(self, device: int) -> float:
        return max(MIN_SLACK, SLACK_SHARE * self._gpus[device].total_bytes)

    def _spare(self, device: int) -> float:
        taken = sum(self._holds(engine, device) for engine in self._on(device))
        return self._gpus[device].free_bytes - self._slack(device) - taken

    def _takes(self, device: int, demand: Demand) -> bool:
        if demand.unsupported_by(self._gpus[device]):
            return False
        has_own_share = isinstance(demand, ReasonerDemand) and demand.args.gpu_memory_utilization is not None
        return demand.minimum(self._gpus[device]) <= self._spare(device) + self._slack(device) * has_own_share

    def _allowance(self, engine: _Engine, device: int) -> float:
        """Its minimum, and an equal part of what is spare. A generator that is short of memory gets all of that."""
        waiting = [other for other in self._on(device) if other not in self._settled]
        renderers = [other for other in waiting if other.demand.role == "generator"]
        if self._spare_is_for_renders and renderers and engine not in renderers:
            return self._holds(engine, device)
        return self._holds(engine, device) + max(0, self._spare(device)) / max(1, len(waiting))

    def _explain(self, demand: Demand, device: int) -> str:
        gpu = self._gpus[device]
        if lacking := demand.unsupported_by(gpu):
            return f"{demand.name} needs {lacking}, and GPU {device} is a {gpu.name}."
        others = ", ".join(dict.fromkeys(engine.demand.name for engine in self._on(device)))
        spare = f"{gib(max(0, self._spare(device)))} to spare{f' beside {others}' if others else ''}"
        return (
            f"{demand.name} needs {demand.describe_minimum(gpu)}. "
            f"GPU {device} has {gib(gpu.total_bytes)}, of which {gib(gpu.free_bytes)} are free, with {spare}."
        )
