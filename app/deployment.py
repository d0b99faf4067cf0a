"""Works out what to load and where, and refuses what cannot work before any weights are fetched."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from app.catalog import Catalog, ServedModel
from app.settings import DEMO_GENERATOR, Settings
from engines.errors import StartFailed
from engines.generator.interface import GeneratorSpec
from engines.generator.profile import STANDARD, Defaults, Profile, read_profile, require_guardrail_access
from engines.hardware import Hardware
from engines.placement import Placement, place
from engines.reasoner.family import read_family
from engines.reasoner.interface import ReasonerSpec
from storage.data_dir import DataDir

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GeneratorPlan:
    name: str
    spec: GeneratorSpec
    profile: Profile


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    catalog: Catalog
    placement: Placement
    reasoner: ReasonerSpec | None
    generator: GeneratorPlan | None


def plan_deployment(settings: Settings, hardware: Hardware) -> Deployment:
    wanted = [ServedModel(settings.reasoner, "reasoner"), ServedModel(settings.generator, "generator")]
    models = [model for model in wanted if model.name != "none"]
    catalog = Catalog(models, settings.aliases)
    roles = {model.role for model in models}
    if not hardware.gpus and (defaulted := sorted(roles - settings.model_fields_set)):
        raise StartFailed(
            "No NVIDIA GPU was found, and the default models need one. Use --demo (or `make demo`) to try the "
            f"server on this CPU, or pass a small model or `none` to --{' and --'.join(defaulted)}."
        )
    if models:
        hardware.require_engines()
    if hardware.gpus and hardware.build == "cpu":
        logger.warning("This machine has a GPU, but the CPU build of vLLM is installed. Use the `cuda` extra.")
    placement = place(hardware.gpus if hardware.on_gpu else (), both_engines=len(models) == 2)
    return Deployment(
        settings=settings,
        catalog=catalog,
        placement=placement,
        reasoner=_plan_reasoner(settings, hardware, placement) if "reasoner" in roles else None,
        generator=_plan_generator(settings, hardware) if "generator" in roles else None,
    )


def _plan_reasoner(settings: Settings, hardware: Hardware, placement: Placement) -> ReasonerSpec:
    if settings.gpu_memory_utilization is not None and not hardware.on_gpu:
        logger.warning("gpu_memory_utilization has no effect on a CPU. VLLM_CPU_KVCACHE_SPACE sizes the cache.")
    source = _source(settings.reasoner)
    share = settings.gpu_memory_utilization or placement.reasoner_memory_share
    return ReasonerSpec(
        name=settings.reasoner,
        source=source,
        family=read_family(source),
        on_gpu=hardware.on_gpu,
        max_model_len=settings.max_model_len,
        gpu_memory_utilization=share if hardware.on_gpu else None,
    )


def _plan_generator(settings: Settings, hardware: Hardware) -> GeneratorPlan:
    is_demo = settings.generator == DEMO_GENERATOR
    source = str(DataDir(settings.data_dir).models / DEMO_GENERATOR) if is_demo else _source(settings.generator)
    profile = STANDARD if is_demo else read_profile(source)
    guardrails = settings.guardrails == "on"
    if guardrails:
        require_guardrail_access()
    spec = GeneratorSpec(source, on_gpu=hardware.on_gpu, guardrails=guardrails, is_demo_checkpoint=is_demo)
    return GeneratorPlan(settings.generator, spec, _with_operator_defaults(profile, settings))


def _with_operator_defaults(profile: Profile, settings: Settings) -> Profile:
    def override(defaults: Defaults, size: tuple[int, int] | None) -> Defaults:
        steps = settings.default_steps or defaults.num_inference_steps
        return replace(defaults, size=size or defaults.size, num_inference_steps=steps)

    return replace(
        profile,
        video=override(profile.video, settings.default_video_size),
        image=override(profile.image, settings.default_image_size),
        num_frames=settings.default_num_frames or profile.num_frames,
    )


def _source(model: str) -> str:
    folder = Path(model).expanduser()
    return str(folder.absolute()) if folder.is_dir() else model
