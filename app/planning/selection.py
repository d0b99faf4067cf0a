"""Chooses the default models and what each engine gives up so that all fit, or else finds flags under which they do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, NamedTuple

from app.config.settings import GeneratorEntry, ReasonerEntry, Settings
from app.planning.models import GeneratorModel, ReasonerModel, planned_renders
from engines.base.arguments import as_flags, spell
from engines.base.errors import InvalidInput, StartFailed
from engines.generator.profile import read_profile
from engines.memory.compatibility import conflicts
from engines.memory.footprints import ReasonerFootprint, generator_footprint
from engines.memory.generator import LAST_SAVINGS, LOSSLESS_SAVINGS, NO_SAVING, SAVINGS, GeneratorDemand, Saving
from engines.memory.plan import Demand, DoesNotFit, Machine, MemoryPlan, plan_memory
from engines.memory.published import DEFAULT_GENERATORS, DEFAULT_REASONERS, PUBLISHED
from engines.memory.reasoner import TIERS, ReasonerDemand, Tier

MAX_SUGGESTIONS = 8
LIMITING_ARGUMENTS = ("gpu_memory_utilization", "max_model_len", "max_num_seqs")
SHORT_VIDEO_PIXELS = 832 * 480 * 97


@dataclass(frozen=True)
class Candidate:
    """Models to serve together, and what they may give up for it."""

    reasoners: list[ReasonerModel]
    generators: list[GeneratorModel]
    saving: Saving = NO_SAVING
    keeps_context: bool = True
    """Whether each reasoner must have the context that it would have alone."""
    min_tier: Tier = TIERS[-1]
    """What each must have otherwise."""


class Selector:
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
        # What each role may serve, largest first.
        self._reasoners, self._generators = [reasoners or []], [generators or []]
        if reasoners is None:
            entries = [settings.completed(ReasonerEntry(model=name)) for name in DEFAULT_REASONERS]
            self._reasoners = [[ReasonerModel(entry, PUBLISHED[entry.model])] for entry in entries]
        if generators is None:
            others = [settings.completed(GeneratorEntry(model=name)) for name in DEFAULT_GENERATORS]
            self._generators = [[GeneratorModel(entry, PUBLISHED[entry.model])] for entry in others]

    def select(self) -> tuple[Candidate, MemoryPlan, list[str]]:
        """With notices for the operator. Raises StartFailed with the options that would fit."""
        candidates = list(self._candidates())
        for candidate, memory in self._fitting(candidates):
            if memory.idles_a_gpu:
                spread = (fit for fit in self._fitting(self._variants(candidate)) if not fit[1].idles_a_gpu)
                candidate, memory = next(spread, (candidate, memory))
            return candidate, memory, self._notices(candidate)
        smallest = replace(candidates[-1], saving=LAST_SAVINGS[0])
        forced = self._plan(smallest, check=False)
        obstacle = self._obstacle(smallest)
        if self._checks_memory:
            options = _suggest_flags(self._machine, self._demands(smallest))
            raise StartFailed(f"{obstacle}\n{options}\nTo try it as it is, pass --memory-check off.")
        notice = f"{obstacle} Going on, since the memory check is off."
        return smallest, forced, [*self._notices(smallest), notice]

    def _candidates(self) -> Iterator[Candidate]:
        """Best first. A larger generator counts for more than a larger reasoner, and a default one costs no context."""
        *larger, smallest = self._generators
        for generators, reasoners in product(larger, self._reasoners):
            yield Candidate(reasoners, generators)
        for saving, reasoners in product(SAVINGS, self._reasoners):
            # On tiles alone a generator has little memory for longer videos, so a named one gets its part of the spare.
            is_tiled = saving.tiles or any(model.demand.args.tiles for model in smallest)
            shares_spare = self._generator_is_named and is_tiled and not saving.offload
            yield Candidate(reasoners, smallest, saving, keeps_context=not shares_spare)
        squeezed = Candidate(self._reasoners[-1], smallest, keeps_context=False)
        if squeezed.reasoners and not self._generator_is_named:
            yield from (Candidate(reasoners, []) for reasoners in self._reasoners)
            # The reasoners are squeezed even alone, which is no reason to leave another GPU idle.
            yield squeezed
            yield replace(squeezed, generators=[])
        elif self._reasoner_is_named or not smallest:
            yield from (replace(squeezed, saving=saving) for saving in LAST_SAVINGS)
        else:
            yield from (Candidate([], smallest, saving) for saving in SAVINGS)

    def _variants(self, candidate: Candidate) -> Iterator[Candidate]:
        """Those that may move an engine to a smaller GPU, best first."""
        for reasoners, saving in product(self._reasoners, LOSSLESS_SAVINGS):
            yield replace(candidate, reasoners=reasoners, saving=saving)
        for saving in LOSSLESS_SAVINGS:
            yield replace(candidate, saving=saving, keeps_context=False, min_tier=TIERS[1])

    def _fitting(self, candidates: Iterable[Candidate]) -> Iterator[tuple[Candidate, MemoryPlan]]:
        for candidate in candidates:
            with suppress(DoesNotFit):
                yield candidate, self._plan(candidate)

    def _plan(self, candidate: Candidate, *, check: bool = True) -> MemoryPlan:
        demands, saving, keeps_context = self._demands(candidate), candidate.saving, candidate.keeps_context
        plan = plan_memory(self._machine, demands, saving, keeps_context=keeps_context, check=check)
        if saving != NO_SAVING and candidate.generators and not self._generator_is_named:
            self._require_whole_context(candidate, plan)
        is_tight = saving != NO_SAVING or not keeps_context
        # Offload may win a default reasoner its context, but not its place on a named generator's GPU.
        intrudes = is_tight and plan.mixes_roles and self._generator_is_named and not self._reasoner_is_named
        if intrudes and not self._fits_with(candidate, TIERS[2], Saving(tiles=True)):
            raise DoesNotFit(f"It would take room that {candidate.generators[0].demand.name} needs.")
        if candidate.generators in self._generators[:-1] and plan.host.offloaded and not self._machine.holds(plan.host):
            raise DoesNotFit(f"The host would need about {plan.host}.")
        return plan

    def _fits_with(self, candidate: Candidate, tier: Tier, saving: Saving) -> bool:
        with suppress(DoesNotFit):
            plan_memory(self._machine, self._demands(replace(candidate, min_tier=tier)), saving, keeps_context=False)
            return True
        return False

    def _require_whole_context(self, candidate: Candidate, plan: MemoryPlan) -> None:
        """Alone on a large GPU, a reasoner has more context than any that the plan sets.

        A default generator may cut that only on a GPU that would nearly hold both as they are.
        """
        if self._fits_with(candidate, TIERS[1], NO_SAVING):
            return
        reasoners, generator = self._demands(replace(candidate, generators=[])), candidate.generators[0].demand
        alone = plan_memory(self._machine, reasoners, NO_SAVING, keeps_context=True)
        for reasoner, before, after in zip(reasoners, alone.reasoners, plan.reasoners, strict=True):
            if after.arguments.get("max_model_len") != before.arguments.get("max_model_len"):
                remedy = f"To have it, pass --generator {generator.name}."
                raise DoesNotFit(f"It would cut the context of {reasoner.name}. {remedy}")

    def _obstacle(self, candidate: Candidate) -> str:
        try:
            self._plan(candidate)
        except DoesNotFit as error:
            return str(error)
        raise AssertionError("It was tried before, and did not fit.")

    def _demands(self, candidate: Candidate) -> list[Demand]:
        has_smaller, tier = candidate.reasoners in self._reasoners[:-1], candidate.min_tier
        reasoners = [replace(model.demand, needs_margin=has_smaller, min_tier=tier) for model in candidate.reasoners]
        return [*reasoners, *(model.demand for model in candidate.generators)]

    def _notices(self, candidate: Candidate) -> list[str]:
        both = Candidate(self._reasoners[-1], self._generators[-1], LAST_SAVINGS[0])
        if not self._reasoner_is_named and not candidate.reasoners:
            return [
                f"No default reasoner fits, so chat is off. {self._obstacle(both)} "
                f"`cosmos-gateway plan --reasoner {DEFAULT_REASONERS[-1]}` shows whether it fits with less."
            ]
        if not self._generator_is_named and not candidate.generators:
            hint = _suggest_for_default_generator(self._machine, self._demands(both))
            return [f"No default generator fits, so videos and images are off. {self._obstacle(both)} {hint}".strip()]
        return []


class Option(NamedTuple):
    """A flag to suggest, which is tried by planning with it."""

    role: str
    group: str
    """Two of one group are not joined."""
    text: str
    change: Callable[[Any], Demand | None]
    """Of each model in the role. None leaves it out."""


def _setting(role: str, group: str, text: str, **fields: Any) -> Option:
    return Option(role, group, text, lambda demand: replace(demand, **fields))


def _passing(role: str, group: str, text: str = "", **arguments: Any) -> Option:
    text = text or as_flags(arguments, "generator-" if role == "generator" else "")
    return Option(role, group, text, lambda demand: replace(demand, given={**demand.given, **arguments}))


NO_REASONER = Option("reasoner", "model", "--reasoner none", lambda _: None)
NO_GENERATOR = Option("generator", "model", "--generator none", lambda _: None)
NO_GUARDRAILS = _setting("generator", "guardrails", "--guardrails off", guardrails=False)


def _suggest_flags(machine: Machine, demands: list[Demand]) -> str:
    reasoners = [demand for demand in demands if isinstance(demand, ReasonerDemand)]
    generators = [demand for demand in demands if isinstance(demand, GeneratorDemand)]
    options = [*_for_reasoners(reasoners, machine)] if reasoners else []
    options += _for_generators(generators, machine) if generators else []
    options += [NO_REASONER, NO_GENERATOR] * bool(reasoners and generators)
    fitting: list[tuple[Option, ...]] = []
    for chosen in (chosen for count in (1, 2, 3) for chosen in combinations(options, count)):
        repeats_a_group = len({(option.role, option.group) for option in chosen}) < len(chosen)
        is_needless = repeats_a_group or any(set(fewer) <= set(chosen) for fewer in fitting)
        if not is_needless and len(fitting) < MAX_SUGGESTIONS and _fits(machine, demands, chosen):
            fitting.append(chosen)
    lines = "".join("\n  " + ", with ".join(option.text for option in chosen) for chosen in fitting)
    return f"By the same estimate, each of these would fit:{lines}" if lines else "No option that is known fits."


def _suggest_for_default_generator(machine: Machine, demands: list[Demand]) -> str:
    """It is never chosen at the cost of the reasoner's context, so a shorter one has to be asked for."""
    contexts = [_passing("reasoner", "context", max_model_len=tier.context) for tier in TIERS[1:]]
    found: dict[str, str] = {}
    for option in (*contexts, NO_REASONER, NO_GUARDRAILS):
        if option.group not in found and _fits(machine, demands, [option], keeps_context=True):
            found[option.group] = option.text
    return f"It would fit with {', or with '.join(found.values())}." if found else ""


def _fits(machine: Machine, demands: list[Demand], chosen: Sequence[Option], *, keeps_context: bool = False) -> bool:
    for option in chosen:
        changed = [option.change(demand) if demand.role == option.role else demand for demand in demands]
        demands = list(filter(None, changed))
    generators = [demand for demand in demands if isinstance(demand, GeneratorDemand)]
    for saving in LAST_SAVINGS:
        with suppress(DoesNotFit, InvalidInput):
            plan_memory(machine, demands, saving, keeps_context=keeps_context)
            return bool(demands) and not any(any(conflicts(demand.args, demand.footprint)) for demand in generators)
    return False


def _for_either_role(demands: Sequence[Demand], machine: Machine) -> Iterator[Option]:
    role = demands[0].role
    if any(demand.devices for demand in demands):
        yield _setting(role, "devices", f"no --{role}-devices", devices=())
    yield from (_passing(role, "split", tensor_parallel_size=n) for n in (2, 4, 8) if n <= len(machine.gpus))
    yield _passing(role, "format", quantization="fp8")


def _for_reasoners(demands: list[ReasonerDemand], machine: Machine) -> Iterator[Option]:
    for name in LIMITING_ARGUMENTS:
        if any(name in demand.given for demand in demands):
            yield _passing("reasoner", name, f"no --{spell(name)}", **{name: None})
    if any(demand.vision_tokens for demand in demands):
        yield _setting("reasoner", "vision", "no --vision-total-pixels", vision_tokens=None)
    yield from _for_either_role(demands, machine)
    for name in DEFAULT_REASONERS:
        if len(demands) == 1 and name != demands[0].name:
            footprint = ReasonerFootprint(PUBLISHED[name], PUBLISHED[name].files["config.json"])
            yield _setting("reasoner", "model", f"--reasoner {name}", footprint=footprint)


def _for_generators(demands: list[GeneratorDemand], machine: Machine) -> Iterator[Option]:
    if any((demand.replicas or 1) > 1 for demand in demands):
        yield _setting("generator", "replicas", "no --generator-replicas", replicas=None)
    yield from _for_either_role(demands, machine)
    yield _passing("generator", "offload", enable_cpu_offload=True)
    yield _passing("generator", "offload", enable_layerwise_offload=True)
    yield Option("generator", "render", f"--max-render-pixels {SHORT_VIDEO_PIXELS}", _with_a_short_video)
    for name in DEFAULT_GENERATORS:
        if len(demands) == 1 and name != demands[0].name:
            renders, footprint = planned_renders(read_profile(PUBLISHED[name])), generator_footprint(PUBLISHED[name])
            yield _setting("generator", "model", f"--generator {name}", footprint=footprint, renders=renders)


def _with_a_short_video(demand: GeneratorDemand) -> GeneratorDemand:
    video, *others = demand.renders
    frames = max(1, SHORT_VIDEO_PIXELS // (video.width * video.height))
    return replace(demand, renders=(video._replace(num_frames=frames), *others))
