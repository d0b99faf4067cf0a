"""Chooses the default models: the largest that fit beside those that were named."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from app.planning.advice import refusal
from app.planning.models import GeneratorModel, ReasonerModel
from app.settings import GeneratorEntry, ReasonerEntry, Settings
from engines.errors import StartFailed
from engines.hardware import Gpu
from engines.memory.generator import GeneratorAsk
from engines.memory.plan import DoesNotFit, MemoryPlan, plan_memory
from engines.memory.published import DEFAULT_GENERATORS, DEFAULT_REASONERS, PUBLISHED
from engines.memory.reasoner import ReasonerAsk


@dataclass(frozen=True)
class Lineup:
    reasoners: list[ReasonerModel]
    generators: list[GeneratorModel]
    in_comfort: tuple[bool, bool] = (False, False)
    """Whether a default reasoner, and a default generator, must fit with room to spare."""


@dataclass(frozen=True)
class Choice:
    lineup: Lineup
    memory: MemoryPlan
    notices: list[str] = field(default_factory=list)


class Chooser:
    def __init__(
        self, settings: Settings, reasoners: list[ReasonerModel] | None, generators: list[GeneratorModel] | None
    ) -> None:
        """None stands for a role with no model named."""
        self._settings = settings
        self._reasoners = reasoners
        self._generators = generators

    def choose(self, cards: Sequence[Gpu]) -> Choice:
        """Raises StartFailed with the options that would fit."""
        for lineup in self._lineups():
            try:
                return Choice(lineup, plan_memory(cards, *self._asks(lineup)), self._notices(lineup))
            except DoesNotFit as error:
                cause = error
        # The last lineup is the least that can be served.
        try:
            forced = plan_memory(cards, *self._asks(lineup), check=False)
        except DoesNotFit as error:
            raise StartFailed(str(error)) from error
        if self._settings.memory_check == "on":
            raise StartFailed(refusal(cause, cards, *self._asks(lineup)))
        return Choice(lineup, forced, [*self._notices(lineup), f"{cause} Going on, since the memory check is off."])

    def _lineups(self) -> Iterator[Lineup]:
        """Best first. A larger generator counts for more than a larger reasoner."""
        reasoners = self._default_reasoners() if self._reasoners is None else [self._reasoners]
        generators = [*self._default_generators(), []] if self._generators is None else [self._generators]
        for generating, reasoning in product(generators, reasoners):
            if reasoning or generating:
                yield Lineup(reasoning, generating, in_comfort=(True, True))
        # The smallest reasoner is cramped even alone, which is no reason to leave another card idle.
        yield from (Lineup(reasoners[-1], generating, (False, True)) for generating in generators[:-1])
        if self._reasoners == [] and self._generators is None:
            yield Lineup([], generators[-2])
        yield Lineup(reasoners[-1], generators[-1])
        if self._reasoners is None and self._generators:
            yield Lineup([], self._generators)

    def _default_reasoners(self) -> list[list[ReasonerModel]]:
        entries = [self._settings.completed(ReasonerEntry(model=name)) for name in DEFAULT_REASONERS]
        return [[ReasonerModel(entry, PUBLISHED[entry.model])] for entry in entries]

    def _default_generators(self) -> list[list[GeneratorModel]]:
        entries = [self._settings.completed(GeneratorEntry(model=name)) for name in DEFAULT_GENERATORS]
        return [[GeneratorModel(entry, PUBLISHED[entry.model])] for entry in entries]

    def _asks(self, lineup: Lineup) -> tuple[list[ReasonerAsk], list[GeneratorAsk]]:
        reasoning, generating = (
            lineup.in_comfort[0] and self._reasoners is None,
            lineup.in_comfort[1] and self._generators is None,
        )
        return (
            [replace(model.ask, needs_comfort=reasoning) for model in lineup.reasoners],
            [replace(model.ask, needs_comfort=generating) for model in lineup.generators],
        )

    def _notices(self, lineup: Lineup) -> list[str]:
        notices = []
        if self._reasoners is None and not lineup.reasoners:
            notices.append(_left_out("reasoner", "chat is", self._default_reasoners()[-1][0].ask))
        if self._generators is None and not lineup.generators:
            smallest = replace(self._default_generators()[-1][0].ask, needs_comfort=True)
            notices.append(_left_out("generator", "videos and images are", smallest))
        return notices


def _left_out(role: str, routes: str, smallest: ReasonerAsk | GeneratorAsk) -> str:
    return (
        f"No default {role} fits, so {routes} off. The smallest, {smallest.name}, needs {smallest.describe_least()}. "
        f"`cosmos-gateway plan --{role} {smallest.name}` shows what would make room for it."
    )
