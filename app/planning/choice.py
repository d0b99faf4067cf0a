"""Chooses the default models, and what each engine gives up so that all of them fit."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product

from app.config.settings import GeneratorEntry, ReasonerEntry, Settings
from app.planning.advice import refusal, room_for_a_generator
from app.planning.models import GeneratorModel, ReasonerModel
from engines.base.errors import StartFailed
from engines.memory.generator import GeneratorAsk
from engines.memory.plan import DoesNotFit, Machine, MemoryPlan, plan_memory
from engines.memory.published import DEFAULT_GENERATORS, DEFAULT_REASONERS, PUBLISHED
from engines.memory.reasoner import RUNGS, ReasonerAsk, Rung
from engines.memory.savings import LAST_SAVINGS, LOSSLESS_SAVINGS, NO_SAVING, SAVINGS, Saving


@dataclass(frozen=True)
class Lineup:
    reasoners: list[ReasonerModel]
    generators: list[GeneratorModel]
    saving: Saving = NO_SAVING
    keeps_context: bool = True
    """Whether each reasoner must have the context that it would have alone."""
    least_rung: Rung = RUNGS[-1]
    """What each must have otherwise."""


@dataclass(frozen=True)
class Choice:
    lineup: Lineup
    memory: MemoryPlan
    notices: list[str] = field(default_factory=list)


class Chooser:
    def __init__(
        self,
        settings: Settings,
        machine: Machine,
        reasoners: list[ReasonerModel] | None,
        generators: list[GeneratorModel] | None,
    ) -> None:
        """None stands for a role with no model named."""
        self._checks_memory = settings.memory_check == "on"
        self._machine = machine
        self._reasoner_is_named, self._generator_is_named = reasoners is not None, generators is not None
        self._reasoners = _default_reasoners(settings) if reasoners is None else [reasoners]
        self._generators = _default_generators(settings) if generators is None else [generators]

    def choose(self) -> Choice:
        """Raises StartFailed with the options that would fit."""
        lineups = list(self._lineups())
        for lineup, memory in self._fitting(lineups):
            if memory.idles_a_gpu:
                spread = (fit for fit in self._fitting(self._variants(lineup)) if not fit[1].idles_a_gpu)
                lineup, memory = next(spread, (lineup, memory))
            return Choice(lineup, memory, self._notices(lineup))
        least = replace(lineups[-1], saving=LAST_SAVINGS[0])
        try:
            forced = self._plan(least, check=False)
        except DoesNotFit as error:
            raise StartFailed(str(error)) from error
        if self._checks_memory:
            raise StartFailed(refusal(self._obstacle(least), self._machine, *self._asks(least)))
        return Choice(
            least, forced, [*self._notices(least), f"{self._obstacle(least)} Going on, since the memory check is off."]
        )

    def _lineups(self) -> Iterator[Lineup]:
        """Best first. A larger generator counts for more than a larger reasoner, and a default one costs no context."""
        *larger, smallest = self._generators
        for generators, reasoners in product(larger, self._reasoners):
            yield Lineup(reasoners, generators)
        for saving, reasoners in product(SAVINGS, self._reasoners):
            # On tiles alone a generator has little room for longer videos, so a named one gets its part of the spare.
            is_tiled = saving.tiles or any(model.ask.knobs.tiles for model in smallest)
            yield Lineup(
                reasoners, smallest, saving, not (self._generator_is_named and is_tiled and not saving.offload)
            )
        cramped = Lineup(self._reasoners[-1], smallest, keeps_context=False)
        if cramped.reasoners and not self._generator_is_named:
            yield from (Lineup(reasoners, []) for reasoners in self._reasoners)
            # The reasoners are cramped even alone, which is no reason to leave another GPU idle.
            yield cramped
            yield replace(cramped, generators=[])
        elif self._reasoner_is_named or not smallest:
            yield from (replace(cramped, saving=saving) for saving in LAST_SAVINGS)
        else:
            yield from (Lineup([], smallest, saving) for saving in SAVINGS)

    def _variants(self, lineup: Lineup) -> Iterator[Lineup]:
        """Those that may move an engine to a smaller GPU, best first."""
        for reasoners, saving in product(self._reasoners, LOSSLESS_SAVINGS):
            yield replace(lineup, reasoners=reasoners, saving=saving)
        for saving in LOSSLESS_SAVINGS:
            yield replace(lineup, saving=saving, keeps_context=False, least_rung=RUNGS[1])

    def _fitting(self, lineups: Iterable[Lineup]) -> Iterator[tuple[Lineup, MemoryPlan]]:
        for lineup in lineups:
            with suppress(DoesNotFit):
                yield lineup, self._plan(lineup)

    def _plan(self, lineup: Lineup, *, check: bool = True) -> MemoryPlan:
        reasoners, generators = self._asks(lineup)
        plan = plan_memory(
            self._machine, reasoners, generators, lineup.saving, keeps_context=lineup.keeps_context, check=check
        )
        if lineup.saving != NO_SAVING and generators and not self._generator_is_named:
            self._require_whole_context(reasoners, generators, plan)
        is_tight = lineup.saving != NO_SAVING or not lineup.keeps_context
        if is_tight and plan.mixes_roles and self._generator_is_named and not self._reasoner_is_named:
            self._require_fit_without_offload(reasoners, generators)
        if lineup.generators in self._generators[:-1] and plan.host.offloaded and not self._machine.holds(plan.host):
            raise DoesNotFit(f"The host would need about {plan.host}.")
        return plan

    def _require_fit_without_offload(self, reasoners: list[ReasonerAsk], generators: list[GeneratorAsk]) -> None:
        """Offload may win a default reasoner its context, but not its place on a named generator's GPU."""
        usable = [replace(ask, least_rung=RUNGS[2]) for ask in reasoners]
        try:
            plan_memory(self._machine, usable, generators, Saving(tiles=True), keeps_context=False)
        except DoesNotFit as error:
            raise DoesNotFit(f"It would take room that {generators[0].name} needs.") from error

    def _require_whole_context(
        self, reasoners: list[ReasonerAsk], generators: list[GeneratorAsk], plan: MemoryPlan
    ) -> None:
        """Alone on a roomy GPU, a reasoner has more context than any that the plan sets.

        A default generator may cut that only on a GPU that would nearly hold both as they are.
        """
        with suppress(DoesNotFit):
            shorter = [replace(ask, least_rung=RUNGS[1]) for ask in reasoners]
            plan_memory(self._machine, shorter, generators, NO_SAVING, keeps_context=False)
            return
        alone = plan_memory(self._machine, reasoners, [], NO_SAVING, keeps_context=True)
        for ask, before, after in zip(reasoners, alone.reasoners, plan.reasoners, strict=True):
            if after.arguments.get("max_model_len") != before.arguments.get("max_model_len"):
                raise DoesNotFit(
                    f"It would cut the context of {ask.name}. To have it, pass --generator {generators[0].name}."
                )

    def _obstacle(self, lineup: Lineup) -> str:
        try:
            self._plan(lineup)
        except DoesNotFit as error:
            return str(error)
        raise AssertionError("It was tried before, and did not fit.")

    def _asks(self, lineup: Lineup) -> tuple[list[ReasonerAsk], list[GeneratorAsk]]:
        is_optional = lineup.reasoners in self._reasoners[:-1]
        return (
            [replace(model.ask, needs_comfort=is_optional, least_rung=lineup.least_rung) for model in lineup.reasoners],
            [model.ask for model in lineup.generators],
        )

    def _notices(self, lineup: Lineup) -> list[str]:
        both = Lineup(self._reasoners[-1], self._generators[-1], LAST_SAVINGS[0])
        if not self._reasoner_is_named and not lineup.reasoners:
            return [
                f"No default reasoner fits, so chat is off. {self._obstacle(both)} "
                f"`cosmos-gateway plan --reasoner {DEFAULT_REASONERS[-1]}` shows whether it fits with less."
            ]
        if not self._generator_is_named and not lineup.generators:
            advice = room_for_a_generator(self._machine, *self._asks(both))
            return [f"No default generator fits, so videos and images are off. {self._obstacle(both)} {advice}".strip()]
        return []


def _default_reasoners(settings: Settings) -> list[list[ReasonerModel]]:
    entries = [settings.completed(ReasonerEntry(model=name)) for name in DEFAULT_REASONERS]
    return [[ReasonerModel(entry, PUBLISHED[entry.model])] for entry in entries]


def _default_generators(settings: Settings) -> list[list[GeneratorModel]]:
    entries = [settings.completed(GeneratorEntry(model=name)) for name in DEFAULT_GENERATORS]
    return [[GeneratorModel(entry, PUBLISHED[entry.model])] for entry in entries]
