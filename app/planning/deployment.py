"""Works out what to load and where, and refuses what cannot work before any weights are fetched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from app.config.settings import DEFAULT_MAX_RENDER_PIXELS, DEMO_GENERATOR, Entry, Settings
from app.planning.accelerators import check_accelerators
from app.planning.catalog import Catalog, ServedGenerator, ServedModel
from app.planning.choice import Choice, Chooser, Lineup
from app.planning.models import GeneratorModel, ReasonerModel, stored_checkpoint
from app.planning.remote import open_reasoner
from engines.base.arguments import as_flags, merged
from engines.base.checkpoints import Checkpoint
from engines.base.downloads import Download
from engines.base.errors import OutOfMemory
from engines.base.gpus import Gpu
from engines.generator.interface import GeneratorSpec
from engines.memory.fallback import smaller_generator, smaller_reasoner
from engines.memory.generator import GeneratorFit
from engines.memory.host import HostNeed
from engines.memory.plan import Machine, MemoryPlan
from engines.memory.reasoner import ReasonerFit
from engines.memory.savings import NO_SAVING
from engines.reasoner.interface import ReasonerSpec
from storage.data_dir import DataDir

Model = TypeVar("Model", ReasonerModel, GeneratorModel)
# Clients may send these to any server whose model was left to the default.
USUAL_DEFAULTS = {"reasoner": "nvidia/Cosmos-Reason2-2B", "generator": "nvidia/Cosmos3-Nano"}


@dataclass(frozen=True)
class ReasonerPlan:
    model: ReasonerModel
    fit: ReasonerFit
    gpus: Sequence[Gpu]
    api_key: str | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.model.entry.served_name

    @property
    def spec(self) -> ReasonerSpec:
        return self._spec(self.fit)

    def fallback(self, error: OutOfMemory) -> tuple[ReasonerSpec, str]:
        """With the flags that give it."""
        gpu = self.gpus[self.fit.devices[0]] if self.gpus else None
        smaller = smaller_reasoner(
            self.fit,
            self.model.arguments,
            context=self.model.context,
            vision_is_given=self.model.vision_tokens is not None or not self.model.family.takes_video,
            least_share=partial(self.model.ask.least_share, gpu) if gpu and not error.for_cache else None,
        )
        return self._spec(smaller), self.flags(smaller)

    def flags(self, fit: ReasonerFit) -> str:
        family, filled = self.model.family, dict(fit.arguments)
        if fit.vision_tokens and self.model.vision_tokens is None and family.takes_video:
            filled["vision_total_pixels"] = fit.vision_tokens * family.token_side**2
        return as_flags(filled)

    def _spec(self, fit: ReasonerFit) -> ReasonerSpec:
        arguments = merged(fit.arguments, self.model.arguments)
        if not self.gpus:
            arguments.pop("gpu_memory_utilization", None)
        return ReasonerSpec(
            name=self.name,
            source=self.model.checkpoint.source,
            family=self.model.family,
            on_gpu=bool(self.gpus),
            arguments=arguments,
            vision_tokens=fit.vision_tokens,
            urls=tuple(self.model.entry.urls),
            api_key=self.api_key,
            # With one GPU there is nothing to choose, and vLLM cannot look a MIG slice up by its id.
            devices=tuple(self.gpus[device].uuid for device in fit.devices) if len(self.gpus) > 1 else (),
        )


@dataclass(frozen=True)
class GeneratorPlan(ServedGenerator):
    model: GeneratorModel
    fit: GeneratorFit

    def fallback(self, _error: OutOfMemory) -> tuple[GeneratorSpec, str]:
        given = self.model.entry.args
        smaller = smaller_generator(self.fit.arguments, given, on_gpu=self.spec.on_gpu)
        return replace(self.spec, arguments=merged(smaller, given)), as_flags(smaller, "generator-")


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    gpus: Sequence[Gpu]
    catalog: Catalog
    reasoners: list[ReasonerPlan]
    generators: list[GeneratorPlan]
    notices: list[str]
    generator_is_default: bool = False
    """Then the server goes on without it if it cannot be had."""
    downloads: Mapping[ServedModel, Sequence[Download]] = field(default_factory=dict)

    @property
    def host(self) -> HostNeed:
        return MemoryPlan([plan.fit for plan in self.reasoners], [plan.fit for plan in self.generators]).host

    @property
    def is_tight(self) -> bool:
        """Whether the plan had to hold an engine back, and expandable segments are safe to use."""
        if any(len(plan.fit.devices) > 1 for plan in self.reasoners):
            return False  # vLLM's own all-reduce cannot share such memory between GPUs.
        limits_a_reasoner = any(plan.fit.arguments.keys() - {"attention_backend"} for plan in self.reasoners)
        return limits_a_reasoner or any(plan.fit.saving != NO_SAVING for plan in self.generators)


def plan_deployment(
    settings: Settings,
    gpus: Sequence[Gpu],
    open_checkpoint: Callable[[Entry], Checkpoint] = stored_checkpoint,
    host_bytes: int | None = None,
    only: list[ReasonerModel] | None = None,
) -> Deployment:
    """With no GPUs, every model must be named. With `only`, those reasoners are all that is served."""
    named_reasoners, named_generators = settings.named_reasoners(), settings.named_generators()
    reasoners = None if named_reasoners is None else [open_reasoner(e, open_checkpoint) for e in named_reasoners]
    generators = None if named_generators is None else [GeneratorModel(e, open_checkpoint(e)) for e in named_generators]
    if only is not None:
        reasoners, generators = only, []
    cautions = _checked(generators, gpus)
    if gpus:
        choice = Chooser(settings, Machine(gpus, host_bytes), _local(reasoners), _local(generators)).choose()
    else:
        choice = _on_the_cpu(_local(reasoners) or [], _local(generators) or [])
    # The published shapes chose the default models. Their own configs say how they are served.
    if reasoners is None:
        reasoners = [ReasonerModel(model.entry, open_checkpoint(model.entry)) for model in choice.lineup.reasoners]
    if generators is None:
        generators = [GeneratorModel(model.entry, open_checkpoint(model.entry)) for model in choice.lineup.generators]
        cautions = _checked(generators, gpus)

    served = [ServedModel(model.entry.served_name, "reasoner") for model in reasoners]
    served += [ServedModel(model.entry.served_name, "generator") for model in generators]
    defaulted = {
        role for role, named in (("reasoner", named_reasoners), ("generator", named_generators)) if named is None
    }
    reasoner_fits, generator_fits = iter(choice.memory.reasoners), iter(choice.memory.generators)
    return Deployment(
        settings,
        gpus,
        Catalog(served, _aliases(settings, served, defaulted)),
        [
            ReasonerPlan(model, ReasonerFit(), (), settings.reasoner_api_key)
            if model.entry.is_remote
            else ReasonerPlan(model, next(reasoner_fits), gpus)
            for model in reasoners
        ],
        [
            _plan_generator(
                model, GeneratorFit([]) if model.entry.is_remote else next(generator_fits), settings, bool(gpus)
            )
            for model in generators
        ],
        [*choice.notices, *cautions],
        generator_is_default=named_generators is None,
    )


def _checked(generators: list[GeneratorModel] | None, gpus: Sequence[Gpu]) -> list[str]:
    return [notice for model in _local(generators) or () for notice in check_accelerators(model, on_gpu=bool(gpus))]


def _local(models: list[Model] | None) -> list[Model] | None:
    return None if models is None else [model for model in models if not model.entry.is_remote]


def _aliases(settings: Settings, served: list[ServedModel], defaulted: set[str]) -> dict[str, str]:
    """Which model is the default, if any, depends on the GPUs. Names that stand for it must not."""
    names, roles = {model.name for model in served}, {model.role for model in served}
    usual = {name: role for role, name in USUAL_DEFAULTS.items() if role in defaulted and name not in names}
    aliases = usual | {alias: usual.get(target, target) for alias, target in settings.aliases.items()}
    return {alias: target for alias, target in aliases.items() if target not in defaulted - roles}


def _on_the_cpu(reasoners: list[ReasonerModel], generators: list[GeneratorModel]) -> Choice:
    notices = []
    if any(model.entry.gpu_memory_utilization for model in reasoners):
        notices.append("gpu_memory_utilization has no effect on a CPU. VLLM_CPU_KVCACHE_SPACE sizes the cache.")
    if any(model.entry.devices for model in reasoners) or any(model.entry.devices for model in generators):
        notices.append("Devices have no effect on a CPU.")
    memory = MemoryPlan(
        [ReasonerFit(vision_tokens=model.vision_tokens) for model in reasoners],
        [GeneratorFit([()] * (model.entry.replicas or 1)) for model in generators],
    )
    return Choice(Lineup(reasoners, generators), memory, notices)


def _plan_generator(model: GeneratorModel, fit: GeneratorFit, settings: Settings, on_gpu: bool) -> GeneratorPlan:
    source: Path | str = (
        DataDir(settings.data_dir).models / DEMO_GENERATOR if model.is_demo else model.checkpoint.source
    )
    spec = GeneratorSpec(
        str(source),
        on_gpu=on_gpu,
        guardrails=model.entry.guardrails,
        is_demo_checkpoint=model.is_demo,
        arguments=merged(fit.arguments, model.entry.args),
        loras=model.entry.loras if model.entry.is_remote else model.loras,
        untiled_budget=fit.untiled_budget,
        stored_format=None if model.entry.is_remote else model.ask.footprint.stored_format,
    )
    limits_renders = settings.memory_check == "on" and model.entry.max_render_pixels is None
    return GeneratorPlan(
        name=model.entry.served_name,
        spec=spec,
        profile=model.profile,
        budget=fit.budget if limits_renders else None,
        max_render_pixels=model.entry.max_render_pixels or DEFAULT_MAX_RENDER_PIXELS,
        max_render_work=model.entry.max_render_work,
        loras=model.entry.loras,
        model=model,
        fit=fit,
    )
