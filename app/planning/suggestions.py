"""Finds the flags under which models that do not fit would fit, by planning each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from app.planning.models import planned_renders
from engines.base.arguments import as_flags, spell
from engines.base.errors import InvalidInput
from engines.generator.profile import read_profile
from engines.memory.compatibility import conflicts
from engines.memory.footprints import ReasonerFootprint, generator_footprint
from engines.memory.generator import LAST_SAVINGS, GeneratorDemand
from engines.memory.plan import Demand, DoesNotFit, Machine, plan_memory
from engines.memory.published import DEFAULT_GENERATORS, DEFAULT_REASONERS, PUBLISHED
from engines.memory.reasoner import TIERS, ReasonerDemand

MAX_SHOWN = 8
LIMITING_ARGUMENTS = ("gpu_memory_utilization", "max_model_len", "max_num_seqs")
SHORT_VIDEO_PIXELS = 832 * 480 * 97


class Option(NamedTuple):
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


def suggest_flags(machine: Machine, demands: list[Demand]) -> str:
    reasoners = [demand for demand in demands if isinstance(demand, ReasonerDemand)]
    generators = [demand for demand in demands if isinstance(demand, GeneratorDemand)]
    options = [*_for_reasoners(reasoners, machine)] if reasoners else []
    options += _for_generators(generators, machine) if generators else []
    options += [NO_REASONER, NO_GENERATOR] * bool(reasoners and generators)
    fitting: list[tuple[Option, ...]] = []
    for chosen in (chosen for count in (1, 2, 3) for chosen in combinations(options, count)):
        repeats_a_group = len({(option.role, option.group) for option in chosen}) < len(chosen)
        is_needless = repeats_a_group or any(set(fewer) <= set(chosen) for fewer in fitting)
        if not is_needless and len(fitting) < MAX_SHOWN and _fits(machine, demands, chosen):
            fitting.append(chosen)
    lines = "".join("\n  " + ", with ".join(option.text for option in chosen) for chosen in fitting)
    return f"By the same estimate, each of these would fit:{lines}" if lines else "No option that is known fits."


def suggest_for_default_generator(machine: Machine, demands: list[Demand]) -> str:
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
