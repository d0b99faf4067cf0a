"""The memory plan: a pure function of the GPUs, the checkpoints' sizes and what the operator has set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from engines.base.gpus import Gpu
from engines.memory.footprints import GIB, gib
from engines.memory.generator import GeneratorAsk, GeneratorFit
from engines.memory.host import HostNeed
from engines.memory.reasoner import ReasonerAsk, ReasonerFit
from engines.memory.savings import Saving

Ask = ReasonerAsk | GeneratorAsk
# Kept free on each GPU, for the error in our estimates.
SLACK_SHARE = 0.03
LEAST_SLACK = GIB // 2


class DoesNotFit(Exception):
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
    """In the order of the asks."""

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
        workers = [fit.host for fit in self.generators for _ in fit.workers]
        return HostNeed.sum([*(fit.host for fit in self.reasoners), *workers])


@dataclass(frozen=True, eq=False)
class _Tenant:
    ask: Ask
    devices: tuple[int, ...]


def plan_memory(
    machine: Machine,
    reasoners: Sequence[ReasonerAsk],
    generators: Sequence[GeneratorAsk],
    saving: Saving,
    *,
    keeps_context: bool,
    check: bool = True,
) -> MemoryPlan:
    """Each generator takes the cheapest saving up to this one that makes it fit.

    Raises DoesNotFit. Without `check`, only for too few GPUs.
    """
    generators = [replace(ask, most_saving=saving) for ask in generators]
    # A spare GPU gets no worker that the host has no memory for.
    for spare_workers in reversed(range(len(machine.gpus))):
        board = _Board(machine.gpus, check, spare_is_for_renders=saving.tiles and keeps_context)
        asks = [board.keeping_context(ask) if keeps_context else ask for ask in reasoners]
        plan = board.arrange(asks, generators, spare_workers)
        if machine.holds(plan.host):
            return plan
    offloading = [ask.name for ask, fit in zip(generators, plan.generators, strict=True) if fit.saving.offload]
    if check and offloading:
        raise DoesNotFit(
            f"{offloading[0]} fits the GPU with offload, but the host has {gib(machine.host_bytes or 0)} of memory "
            f"available, and would need about {plan.host}."
        )
    return plan


def _worker_count(ask: GeneratorAsk) -> int:
    return ask.replicas or max(1, len(ask.devices) // ask.knobs.gpu_count)


class _Board:
    def __init__(self, gpus: Sequence[Gpu], check: bool, *, spare_is_for_renders: bool) -> None:
        self._spare_is_for_renders = spare_is_for_renders
        self._gpus = gpus
        self._check = check
        self._tenants: list[_Tenant] = []
        self._settled: dict[_Tenant, float] = {}

    def keeping_context(self, ask: ReasonerAsk) -> ReasonerAsk:
        roomiest = max(self._allowed(ask), key=self._spare)
        return ask.keeping_context(self._gpus[roomiest], self._spare(roomiest))

    def arrange(
        self, reasoners: Sequence[ReasonerAsk], generators: Sequence[GeneratorAsk], spare_workers: int
    ) -> MemoryPlan:
        wanted: list[Ask] = [*reasoners, *(ask for ask in generators for _ in range(_worker_count(ask)))]
        for ask in sorted(wanted, key=self._hardest_first):
            self._place(ask)
        growing = [ask for ask in generators if ask.replicas is None and not ask.devices]
        self._fill_spare_gpus(growing, len(wanted) + spare_workers)
        counts = [len(self._on(device)) for device in range(len(self._gpus))]
        return MemoryPlan(
            [self._fit_reasoner(ask) for ask in reasoners],
            [self._fit_generator(ask) for ask in generators],
            idles_a_gpu=min(counts) == 0 and max(counts) > 1,
        )

    def _hardest_first(self, ask: Ask) -> tuple[float, ...]:
        choices = sum(self._takes(device, ask) for device in range(len(self._gpus)))
        return (
            not ask.devices,
            -ask.knobs.gpu_count,
            choices,
            -ask.least(max(self._gpus, key=lambda gpu: gpu.total_bytes)),
        )

    def _place(self, ask: Ask) -> None:
        allowed, count = self._allowed(ask), ask.knobs.gpu_count
        if count > len(allowed):
            raise DoesNotFit(f"{ask.name} is split over {count} GPUs by its arguments, but has {len(allowed)}.")

        def preference(device: int) -> tuple[object, ...]:
            # Among GPUs alike, the first is left for a reasoner.
            order = (device == 0, device) if isinstance(ask, GeneratorAsk) else (False, device)
            return not self._takes(device, ask), len(self._on(device)), -round(self._spare(device) / GIB), order

        devices = tuple(sorted(sorted(allowed, key=preference)[:count]))
        if self._check and (full := [device for device in devices if not self._takes(device, ask)]):
            raise DoesNotFit(self._explain(ask, full[0]))
        self._tenants.append(_Tenant(ask, devices))

    def _fill_spare_gpus(self, asks: Sequence[GeneratorAsk], most_tenants: int) -> None:
        for ask, _ in zip(cycle(asks), range(len(asks) * len(self._gpus)), strict=False):
            spare = [device for device in range(len(self._gpus)) if not self._on(device) and self._takes(device, ask)]
            if len(spare) >= ask.knobs.gpu_count and len(self._tenants) < most_tenants:
                self._tenants.append(_Tenant(ask, tuple(spare[: ask.knobs.gpu_count])))

    def _fit_reasoner(self, ask: ReasonerAsk) -> ReasonerFit:
        (tenant,) = self._of(ask)
        others = [other for device in tenant.devices for other in self._on(device) if other is not tenant]
        device = min(tenant.devices, key=lambda device: self._allowance(tenant, device))
        fit = ask.fit(
            self._gpus[device],
            self._allowance(tenant, device),
            is_alone=not others,
            beside_generator=any(isinstance(other.ask, GeneratorAsk) for other in others),
        )
        self._settled[tenant] = min(fit.size, self._allowance(tenant, device))
        return replace(fit, devices=tenant.devices)

    def _fit_generator(self, ask: GeneratorAsk) -> GeneratorFit:
        # Any worker may take any job, so the one with the least room sets the limit.
        workers = self._of(ask)
        allowance, device = min(
            (self._allowance(worker, device), device) for worker in workers for device in worker.devices
        )
        return ask.fit(sorted(worker.devices for worker in workers), self._gpus[device], allowance)

    def _allowed(self, ask: Ask) -> Sequence[int]:
        if missing := [device for device in ask.devices if device >= len(self._gpus)]:
            raise DoesNotFit(f"{ask.name} is given device {missing[0]}, but the last one is {len(self._gpus) - 1}.")
        return ask.devices or range(len(self._gpus))

    def _of(self, ask: Ask) -> list[_Tenant]:
        return [tenant for tenant in self._tenants if tenant.ask is ask]

    def _on(self, device: int) -> list[_Tenant]:
        return [tenant for tenant in self._tenants if device in tenant.devices]

    def _holds(self, tenant: _Tenant, device: int) -> float:
        gpu = self._gpus[device]
        return self._settled.get(tenant) or min(tenant.ask.least(gpu), gpu.total_bytes)

    def _slack(self, device: int) -> float:
        return max(LEAST_SLACK, SLACK_SHARE * self._gpus[device].total_bytes)

    def _spare(self, device: int) -> float:
        taken = sum(self._holds(tenant, device) for tenant in self._on(device))
        return self._gpus[device].free_bytes - self._slack(device) - taken

    def _takes(self, device: int, ask: Ask) -> bool:
        if ask.unsupported_by(self._gpus[device]):
            return False
        has_own_share = isinstance(ask, ReasonerAsk) and ask.knobs.gpu_memory_utilization is not None
        return ask.least(self._gpus[device]) <= self._spare(device) + self._slack(device) * has_own_share

    def _allowance(self, tenant: _Tenant, device: int) -> float:
        """Its least, and an equal part of what is spare. A generator that is short of room gets all of that."""
        waiting = [other for other in self._on(device) if other not in self._settled]
        renderers = [other for other in waiting if isinstance(other.ask, GeneratorAsk)]
        if self._spare_is_for_renders and renderers and tenant not in renderers:
            return self._holds(tenant, device)
        return self._holds(tenant, device) + max(0, self._spare(device)) / max(1, len(waiting))

    def _explain(self, ask: Ask, device: int) -> str:
        gpu = self._gpus[device]
        if lacking := ask.unsupported_by(gpu):
            return f"{ask.name} needs {lacking}, and GPU {device} is a {gpu.name}."
        others = ", ".join(dict.fromkeys(tenant.ask.name for tenant in self._on(device)))
        spare = f"{gib(max(0, self._spare(device)))} to spare{f' beside {others}' if others else ''}"
        return (
            f"{ask.name} needs {ask.describe_least(gpu)}. "
            f"GPU {device} has {gib(gpu.total_bytes)}, of which {gib(gpu.free_bytes)} are free, with {spare}."
        )
