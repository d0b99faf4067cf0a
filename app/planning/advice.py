"""Finds the options under which models that do not fit would fit, by planning each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from engines.base.arguments import as_flags, spell
from engines.base.errors import InvalidInput
from engines.generator.budget import RenderSize
from engines.generator.grid import FRAME_STEP
from engines.generator.profile import read_profile
from engines.memory.compatibility import conflicts
from engines.memory.footprints import generator_footprint, reasoner_footprint
from engines.memory.generator import GeneratorAsk
from engines.memory.plan import DoesNotFit, Machine, plan_memory
from engines.memory.published import DEFAULT_GENERATORS, DEFAULT_REASONERS, PUBLISHED
from engines.memory.reasoner import RUNGS, ReasonerAsk
from engines.memory.savings import LAST_SAVINGS

Asks = tuple[list[ReasonerAsk], list[GeneratorAsk]]
MOST_SHOWN = 8
LIMITING_ARGUMENTS = ("gpu_memory_utilization", "max_model_len", "max_num_seqs")
SHORT_RENDER = RenderSize(832, 480, 97)


class Option(NamedTuple):
    group: str
    """Two of one group are not joined."""
    text: str
    apply: Callable[[Asks], Asks]


NO_REASONER = Option("reasoner", "--reasoner none", lambda asks: ([], asks[1]))
NO_GENERATOR = Option("generator", "--generator none", lambda asks: (asks[0], []))
NO_GUARDRAILS = Option(
    "guardrails", "--guardrails off", lambda asks: (asks[0], [replace(ask, guardrails=False) for ask in asks[1]])
)


def refusal(cause: str, machine: Machine, reasoners: list[ReasonerAsk], generators: list[GeneratorAsk]) -> str:
    options = [*_for_reasoners(reasoners, len(machine.gpus)), *_for_generators(generators, len(machine.gpus))]
    options += [NO_REASONER, NO_GENERATOR] * bool(reasoners and generators)
    fitting: list[tuple[Option, ...]] = []
    for chosen in (chosen for count in (1, 2, 3) for chosen in combinations(options, count)):
        is_needless = any(set(fewer) <= set(chosen) for fewer in fitting) or _repeats_a_group(chosen)
        if not is_needless and len(fitting) < MOST_SHOWN and _fits(machine, (reasoners, generators), chosen):
            fitting.append(chosen)
    lines = ["  " + ", with ".join(option.text for option in chosen) for chosen in fitting]
    advice = ["By the same estimate, each of these would fit:", *lines] if lines else ["No option that is known fits."]
    return "\n".join([cause, *advice, "To try it as it is, pass --memory-check off."])


def room_for_a_generator(machine: Machine, reasoners: list[ReasonerAsk], generators: list[GeneratorAsk]) -> str:
    """For a default generator, which is not chosen at the cost of the reasoner's context."""

    def first_that_fits(*options: Option) -> str | None:
        fitting = (
            option for option in options if _fits(machine, (reasoners, generators), [option], keeps_context=True)
        )
        return next((option.text for option in fitting), None)

    contexts = [_adding("context", max_model_len=rung.context) for rung in RUNGS[1:]]
    found = [first_that_fits(*contexts), first_that_fits(NO_REASONER), first_that_fits(NO_GUARDRAILS)]
    return f"It would fit with {', or with '.join(filter(None, found))}." if any(found) else ""


def _repeats_a_group(chosen: Sequence[Option]) -> bool:
    return len({option.group for option in chosen}) < len(chosen)


def _fits(machine: Machine, asks: Asks, chosen: Sequence[Option], *, keeps_context: bool = False) -> bool:
    for option in chosen:
        asks = option.apply(asks)
    for saving in LAST_SAVINGS:
        with suppress(DoesNotFit, InvalidInput):
            plan_memory(machine, *asks, saving, keeps_context=keeps_context)
            return any(asks) and not any(any(conflicts(ask.knobs, ask.footprint)) for ask in asks[1])
    return False


def _changing(group: str, text: str, change: Callable[[ReasonerAsk], ReasonerAsk]) -> Option:
    return Option(group, text, lambda asks: ([change(ask) for ask in asks[0]], asks[1]))


def _adding(group: str, **added: Any) -> Option:
    return _changing(group, as_flags(added), lambda ask: replace(ask, arguments={**ask.arguments, **added}))


def _for_reasoners(asks: list[ReasonerAsk], gpu_count: int) -> Iterator[Option]:
    def without(name: str) -> Option:
        return _changing(name, f"no --{spell(name)}", lambda ask: replace(ask, arguments={**ask.arguments, name: None}))

    def instead(name: str) -> Option:
        footprint = reasoner_footprint(PUBLISHED[name], PUBLISHED[name].files["config.json"])
        return _changing("reasoner", f"--reasoner {name}", lambda ask: replace(ask, footprint=footprint))

    if not asks:
        return
    yield from (without(name) for name in LIMITING_ARGUMENTS if any(name in ask.arguments for ask in asks))
    if any(ask.vision_tokens for ask in asks):
        yield _changing("vision", "no --vision-total-pixels", lambda ask: replace(ask, vision_tokens=None))
    if any(ask.devices for ask in asks):
        yield _changing("reasoner devices", "no --reasoner-devices", lambda ask: replace(ask, devices=()))
    yield from (_adding("reasoner split", tensor_parallel_size=count) for count in (2, 4, 8) if count <= gpu_count)
    yield _adding("reasoner format", quantization="fp8")
    if len(asks) == 1:
        yield from (instead(name) for name in DEFAULT_REASONERS if name != asks[0].name)


def _for_generators(asks: list[GeneratorAsk], gpu_count: int) -> Iterator[Option]:
    def option(group: str, text: str, change: Callable[[GeneratorAsk], GeneratorAsk]) -> Option:
        return Option(group, text, lambda asks: (asks[0], [change(ask) for ask in asks[1]]))

    def adding(group: str, **added: Any) -> Option:
        text = as_flags(added, "generator-")
        return option(group, text, lambda ask: replace(ask, arguments={**ask.arguments, **added}))

    def instead(name: str) -> Option:
        profile, footprint = read_profile(PUBLISHED[name]), generator_footprint(PUBLISHED[name])
        renders = (RenderSize(*profile.video.size, profile.num_frames + FRAME_STEP), RenderSize(*profile.image.size, 1))
        return option(
            "generator", f"--generator {name}", lambda ask: replace(ask, footprint=footprint, renders=renders)
        )

    if not asks:
        return
    if any((ask.replicas or 1) > 1 for ask in asks):
        yield option("replicas", "no --generator-replicas", lambda ask: replace(ask, replicas=None))
    if any(ask.devices for ask in asks):
        yield option("generator devices", "no --generator-devices", lambda ask: replace(ask, devices=()))
    yield from (adding("generator split", tensor_parallel_size=count) for count in (2, 4, 8) if count <= gpu_count)
    yield adding("generator format", quantization="fp8")
    yield adding("offload", enable_cpu_offload=True)
    yield adding("offload", enable_layerwise_offload=True)
    pixels = SHORT_RENDER.width * SHORT_RENDER.height * SHORT_RENDER.frames
    yield option("render", f"--max-render-pixels {pixels}", lambda ask: replace(ask, renders=_up_to(pixels, ask)))
    if len(asks) == 1:
        yield from (instead(name) for name in DEFAULT_GENERATORS if name != asks[0].name)


def _up_to(pixels: int, ask: GeneratorAsk) -> tuple[RenderSize, ...]:
    video, *others = ask.renders
    return video._replace(frames=max(1, pixels // (video.width * video.height))), *others
