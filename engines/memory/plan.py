"""The memory plan: a pure function of the cards, the checkpoints' sizes and what the operator has set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from engines.hardware import Gpu
from engines.memory.footprints import GIB
from engines.memory.generator import GeneratorAsk, GeneratorFit
from engines.memory.reasoner import ReasonerAsk, ReasonerFit, gib

Ask = ReasonerAsk | GeneratorAsk
# Kept free on each card, for the error in our estimates.
SLACK_SHARE = 0.03
LEAST_SLACK = GIB // 2


class DoesNotFit(Exception):
    pass


@dataclass(frozen=True)
class MemoryPlan:
    """In the order of the asks."""

    reasoners: list[ReasonerFit]
    generators: list[GeneratorFit]


@dataclass(frozen=True, eq=False)
class _Tenant:
    ask: Ask
    devices: tuple[int, ...]


def plan_memory(
    cards: Sequence[Gpu], reasoners: Sequence[ReasonerAsk], generators: Sequence[GeneratorAsk], *, check: bool = True
) -> MemoryPlan:
    """Raises DoesNotFit. Without `check`, only for too few cards."""
    board = _Board(cards, check)
    wanted: list[Ask] = [*reasoners, *(ask for ask in generators for _ in range(_worker_count(ask)))]
    largest = max(cards, key=lambda card: card.total_bytes)
    # The hardest to place go first.
    for ask in sorted(wanted, key=lambda ask: (not ask.devices, -ask.knobs.card_count, -ask.least(largest))):
        board.place(ask)
    board.fill_spare_cards([ask for ask in generators if ask.replicas is None and not ask.devices])
    return MemoryPlan([board.fit_reasoner(ask) for ask in reasoners], [board.fit_generator(ask) for ask in generators])


def _worker_count(ask: GeneratorAsk) -> int:
    return ask.replicas or max(1, len(ask.devices) // ask.knobs.card_count)


class _Board:
    def __init__(self, cards: Sequence[Gpu], check: bool) -> None:
        self._cards = cards
        self._check = check
        self._tenants: list[_Tenant] = []
        self._settled: dict[_Tenant, float] = {}

    def place(self, ask: Ask) -> None:
        allowed, count = ask.devices or range(len(self._cards)), ask.knobs.card_count
        if missing := [device for device in allowed if device >= len(self._cards)]:
            raise DoesNotFit(f"{ask.name} is given device {missing[0]}, but the last one is {len(self._cards) - 1}.")
        if count > len(allowed):
            raise DoesNotFit(f"{ask.name} is split over {count} cards by its arguments, but has {len(allowed)}.")

        def preference(device: int) -> tuple[object, ...]:
            # Among cards alike, the first is left for a reasoner.
            order = (device == 0, device) if isinstance(ask, GeneratorAsk) else (False, device)
            return not self._takes(device, ask), len(self._on(device)), -round(self._spare(device) / GIB), order

        devices = tuple(sorted(sorted(allowed, key=preference)[:count]))
        if self._check and (full := [device for device in devices if not self._takes(device, ask)]):
            raise DoesNotFit(self._explain(ask, full[0]))
        self._tenants.append(_Tenant(ask, devices))

    def fill_spare_cards(self, asks: Sequence[GeneratorAsk]) -> None:
        for ask, _ in zip(cycle(asks), range(len(asks) * len(self._cards)), strict=False):
            spare = [device for device in range(len(self._cards)) if not self._on(device) and self._takes(device, ask)]
            if len(spare) >= ask.knobs.card_count:
                self._tenants.append(_Tenant(ask, tuple(spare[: ask.knobs.card_count])))

    def fit_reasoner(self, ask: ReasonerAsk) -> ReasonerFit:
        (tenant,) = self._of(ask)
        others = [other for device in tenant.devices for other in self._on(device) if other is not tenant]
        device = min(tenant.devices, key=lambda device: self._allowance(tenant, device))
        fit = ask.fit(
            self._cards[device],
            self._allowance(tenant, device),
            is_alone=not others,
            beside_generator=any(isinstance(other.ask, GeneratorAsk) for other in others),
        )
        self._settled[tenant] = min(fit.size, self._allowance(tenant, device))
        return replace(fit, devices=tenant.devices)

    def fit_generator(self, ask: GeneratorAsk) -> GeneratorFit:
        # Any worker may take any job, so the one with the least room sets the limit.
        workers = self._of(ask)
        allowance = min(self._allowance(worker, device) for worker in workers for device in worker.devices)
        return ask.fit(sorted(worker.devices for worker in workers), allowance)

    def _of(self, ask: Ask) -> list[_Tenant]:
        return [tenant for tenant in self._tenants if tenant.ask is ask]

    def _on(self, device: int) -> list[_Tenant]:
        return [tenant for tenant in self._tenants if device in tenant.devices]

    def _holds(self, tenant: _Tenant, device: int) -> float:
        card = self._cards[device]
        return self._settled.get(tenant) or min(tenant.ask.least(card), card.total_bytes)

    def _slack(self, device: int) -> float:
        return max(LEAST_SLACK, SLACK_SHARE * self._cards[device].total_bytes)

    def _spare(self, device: int) -> float:
        taken = sum(self._holds(tenant, device) for tenant in self._on(device))
        return self._cards[device].free_bytes - self._slack(device) - taken

    def _takes(self, device: int, ask: Ask) -> bool:
        has_own_share = isinstance(ask, ReasonerAsk) and ask.knobs.gpu_memory_utilization is not None
        return ask.least(self._cards[device]) <= self._spare(device) + self._slack(device) * has_own_share

    def _allowance(self, tenant: _Tenant, device: int) -> float:
        """Its least, and an equal part of what is spare."""
        waiting = [other for other in self._on(device) if other not in self._settled]
        return self._holds(tenant, device) + max(0, self._spare(device)) / max(1, len(waiting))

    def _explain(self, ask: Ask, device: int) -> str:
        card = self._cards[device]
        others = ", ".join(dict.fromkeys(tenant.ask.name for tenant in self._on(device)))
        spare = f"{gib(max(0, self._spare(device)))} to spare{f' beside {others}' if others else ''}"
        return (
            f"{ask.name} needs {ask.describe_least()}. "
            f"GPU {device} has {gib(card.total_bytes)}, of which {gib(card.free_bytes)} are free, with {spare}."
        )
