"""Works out what to load and where, and refuses what cannot work before any weights are fetched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from app.config.settings import DEMO_GENERATOR, Entry, ReasonerEntry, Settings, SettingsError
from app.planning.catalog import Catalog, ServedGenerator, ServedModel
from app.planning.models import GeneratorModel, ReasonerModel, open_reasoner, stored_checkpoint
from app.planning.selection import Candidate, Selector
from engines.base.arguments import as_flags, check_in_subprocess, merged
from engines.base.checkpoints import Checkpoint
from engines.base.downloads import Download
from engines.base.errors import BadArgument, EngineLost, OutOfMemory, StartFailed
from engines.base.hardware import Gpu
from engines.generator.interface import GeneratorSpec
from engines.memory.compatibility import cautions, conflicts
from engines.memory.footprints import HostNeed
from engines.memory.generator import NO_SAVING, GeneratorFit
from engines.memory.plan import Machine, MemoryPlan
from engines.memory.reasoner import ReasonerFit
from engines.reasoner.interface import ReasonerSpec
from engines.reasoner.remote import Server
from storage.data_dir import DataDir

Model = TypeVar("Model", ReasonerModel, GeneratorModel)
# Clients may send these to any server whose model was left to the default.
USUAL_DEFAULTS = {"reasoner": "nvidia/Cosmos-Reason2-2B", "generator": "nvidia/Cosmos3-Nano"}
CHECKERS = {"reasoner": "engines.reasoner.vllm.arguments", "generator": "engines.generator.omni.arguments"}


class ReasonerPlan:
    def __init__(self, model: ReasonerModel, fit: ReasonerFit, gpus: Sequence[Gpu], api_key: str | None = None) -> None:
        self.name = model.entry.served_name
        self.model = model
        self.fit = fit
        self.gpus = gpus
        self._api_key = api_key
        self.spec = self._spec(fit)

    def fallback(self, error: OutOfMemory) -> tuple[ReasonerSpec, str]:
        """With the flags that give it."""
        gpu = self.gpus[self.fit.devices[0]] if self.gpus else None
        keeps_vision = self.model.vision_tokens is not None or not self.model.family.takes_video
        min_share = partial(self.model.demand.min_share, gpu) if gpu and not error.for_cache else None
        smaller = self.fit.smaller(self.model.arguments, self.model.context, min_share, keeps_vision=keeps_vision)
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
            api_key=self._api_key,
            # With one GPU there is nothing to choose, and vLLM cannot look a MIG slice up by its id.
            devices=tuple(self.gpus[device].uuid for device in fit.devices) if len(self.gpus) > 1 else (),
        )


@dataclass(frozen=True)
class GeneratorPlan(ServedGenerator):
    model: GeneratorModel
    fit: GeneratorFit

    def fallback(self, _error: OutOfMemory) -> tuple[GeneratorSpec, str]:
        given = self.model.entry.args
        smaller = self.fit.smaller(given, on_gpu=self.spec.on_gpu)
        return replace(self.spec, arguments=merged(smaller, given)), as_flags(smaller, "generator-")


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    gpus: Sequence[Gpu]
    catalog: Catalog
    reasoners: list[ReasonerPlan]
    generators: list[GeneratorPlan]
    host: HostNeed
    notices: list[str]
    generator_is_default: bool = False
    """Then the server goes on without it if it cannot be had."""
    downloads: Mapping[ServedModel, Sequence[Download]] = field(default_factory=dict)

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
    notices = list(_check_accelerators(generators, on_gpu=bool(gpus)))
    if gpus:
        selector = Selector(settings, Machine(gpus, host_bytes), _local(reasoners), _local(generators))
        chosen, memory, remarks = selector.select()
    else:
        chosen = Candidate(_local(reasoners) or [], _local(generators) or [])
        memory, remarks = _on_the_cpu(chosen.reasoners, chosen.generators)
    # The published shapes chose the default models. Their own configs say how they are served.
    if reasoners is None:
        reasoners = [ReasonerModel(model.entry, open_checkpoint(model.entry)) for model in chosen.reasoners]
    if generators is None:
        generators = [GeneratorModel(model.entry, open_checkpoint(model.entry)) for model in chosen.generators]
        notices = list(_check_accelerators(generators, on_gpu=bool(gpus)))

    reasoner_fits, generator_fits = iter(memory.reasoners), iter(memory.generators)
    return Deployment(
        settings,
        gpus,
        _catalog(settings, reasoners, generators),
        [
            ReasonerPlan(model, ReasonerFit(), (), settings.reasoner_api_key)
            if model.entry.is_remote
            else ReasonerPlan(model, next(reasoner_fits), gpus)
            for model in reasoners
        ],
        [_plan_generator(model, generator_fits, settings, bool(gpus)) for model in generators],
        memory.host,
        [*remarks, *notices],
        generator_is_default=named_generators is None,
    )


def _check_accelerators(generators: list[GeneratorModel] | None, *, on_gpu: bool) -> Iterator[str]:
    """Raises SettingsError for one that cannot work, and yields a notice for each that falls short."""
    for demand in (model.demand for model in _local(generators) or ()):
        if conflict := next(conflicts(demand.args, demand.footprint), None):
            raise SettingsError(f"Bad argument for {demand.name}: {conflict}")
        yield from (f"For {demand.name}, {text}" for text in cautions(demand.args, demand.footprint, on_gpu=on_gpu))


def _local(models: list[Model] | None) -> list[Model] | None:
    return None if models is None else [model for model in models if not model.entry.is_remote]


def _catalog(settings: Settings, reasoners: list[ReasonerModel], generators: list[GeneratorModel]) -> Catalog:
    served = [ServedModel(model.entry.served_name, "reasoner") for model in reasoners]
    served += [ServedModel(model.entry.served_name, "generator") for model in generators]
    # Which model is the default, if any, depends on the GPUs. Names that stand for it must not.
    names, defaulted = {model.name for model in served}, set(settings.defaulted_roles())
    usual = {name: role for role, name in USUAL_DEFAULTS.items() if role in defaulted and name not in names}
    aliases = usual | {alias: usual.get(target, target) for alias, target in settings.aliases.items()}
    left_out = defaulted - {model.role for model in served}
    return Catalog(served, {alias: target for alias, target in aliases.items() if target not in left_out})


def _on_the_cpu(reasoners: list[ReasonerModel], generators: list[GeneratorModel]) -> tuple[MemoryPlan, list[str]]:
    notices = []
    if any(model.entry.gpu_memory_utilization for model in reasoners):
        notices.append("gpu_memory_utilization has no effect on a CPU. VLLM_CPU_KVCACHE_SPACE sizes the cache.")
    if any(model.entry.devices for model in reasoners) or any(model.entry.devices for model in generators):
        notices.append("Devices have no effect on a CPU.")
    fits = [ReasonerFit(vision_tokens=model.vision_tokens) for model in reasoners]
    return MemoryPlan(fits, [GeneratorFit([()] * (model.entry.replicas or 1)) for model in generators]), notices


def _plan_generator(
    model: GeneratorModel, local_fits: Iterator[GeneratorFit], settings: Settings, on_gpu: bool
) -> GeneratorPlan:
    fit = GeneratorFit([]) if model.entry.is_remote else next(local_fits)
    source = DataDir(settings.data_dir).models / DEMO_GENERATOR if model.is_demo else model.checkpoint.source
    spec = GeneratorSpec(
        str(source),
        on_gpu=on_gpu,
        guardrails=model.entry.guardrails,
        is_demo_checkpoint=model.is_demo,
        arguments=merged(fit.saving.arguments, model.entry.args),
        loras=model.entry.loras if model.entry.is_remote else model.loras,
        untiled_budget=fit.untiled_budget,
        stored_format=None if model.entry.is_remote else model.demand.footprint.stored_format,
    )
    limits_renders = settings.memory_check == "on" and model.entry.max_render_pixels is None
    budget = fit.budget if limits_renders else None
    return GeneratorPlan(model.entry.served_name, spec, model.profile, budget, model.entry, model, fit)


def check_arguments(deployment: Deployment) -> None:
    """Each engine is asked in a process of its own, and only if the operator has given it arguments."""
    reasoners = [plan.model for plan in deployment.reasoners]
    generators = [plan.model.entry for plan in deployment.generators if plan.fit.workers]
    given = {
        "reasoner": [model.arguments for model in reasoners if model.entry.args or model.entry.chat_template],
        "generator": [entry.args for entry in generators if entry.args],
    }
    ours = {"reasoner": list(Settings.model_fields), "generator": []}  # Offered too for a misspelt name.
    asked = [role for role in given if given[role]]
    with ThreadPoolExecutor() as pool:
        checks = {role: pool.submit(check_in_subprocess, CHECKERS[role], given[role], ours[role]) for role in asked}
    for role, verdict in checks.items():
        try:
            verdict.result()
        except BadArgument as error:
            is_unknown = role == "reasoner" and "is not one of" in str(error) and deployment.generators
            hint = " A flag for the generator begins with --generator-." if is_unknown else ""
            raise SettingsError(f"Bad argument for the {role}: {error}{hint}") from error


def with_remote_model(settings: Settings) -> Settings:
    """Asks the servers behind --reasoner-url what they serve, unless a model is named."""
    if settings.reasoner_urls and settings.reasoner == "none":
        raise SettingsError("--reasoner-url has no effect with --reasoner none. Remove one.")
    if not settings.reasoner_urls or settings.named_reasoners() is not None:
        return settings
    for url in settings.reasoner_urls:
        with suppress(EngineLost):
            served = Server(url, settings.reasoner_api_key).served()
            entry = ReasonerEntry(model=served.get("root") or served["id"], name=served["id"])
            return settings.model_copy(update={"reasoners": [entry]})
    raise StartFailed("No --reasoner-url answers as vLLM does. Start one first, or name its model with --reasoner.")
