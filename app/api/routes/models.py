import asyncio
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.routes.health import EngineState, ReadyEngine, look_at
from app.api.services import Services, ServicesDep
from app.planning.catalog import Role, ServedModel
from engines.generator.profile import EMBODIMENTS, Defaults, Profile
from storage.faults import SUSPECTS

router = APIRouter(prefix="/v1/models", tags=["models"])

NOISE = "This demo generator has random weights: its videos and images are noise."
STATE_SECONDS = 2


class RenderDefaults(BaseModel):
    size: str
    num_inference_steps: int
    guidance_scale: float
    num_frames: int | None = None
    fps: float | None = None


class Generation(BaseModel):
    modes: list[str]
    sound: bool
    fixed_steps: bool = Field(description="A distilled checkpoint takes no steps or guidance.")
    video: RenderDefaults
    image: RenderDefaults
    domains: dict[str, int | None] = Field(description="Each domain_name, with the usual width of its actions.")


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "cosmos-gateway"
    roles: list[Role]
    aliases: list[str]
    max_model_len: int | None
    loras: list[str]
    states: dict[Role, EngineState]
    notice: str | None = Field(description="What a person should know before trusting its output.")
    generation: Generation | None


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


@router.get("")
async def list_models(services: ServicesDep) -> ModelList:
    """The served models, with reasoners first."""
    return ModelList(data=[await _describe(services, name) for name in services.catalog.names])


@router.get("/{model:path}")
async def get_model(model: str, services: ServicesDep) -> Model:
    """One model, with its state and its defaults."""
    return await _describe(services, services.catalog.find(model)[0].name)


async def _describe(services: Services, name: str) -> Model:
    states = {model.role: await _state(services, model) for model in services.catalog.find(name)}
    engine = services.fleet.reasoners[name].engine if "reasoner" in states else None
    generator = services.generators[name] if "generator" in states else None
    return Model(
        id=name,
        created=services.catalog.created,
        roles=list(states),
        aliases=services.catalog.aliases_of(name),
        max_model_len=engine.abilities.max_model_len if engine else None,
        loras=list(generator.spec.loras) if generator else [],
        states=states,
        notice=NOISE if generator and generator.model.is_demo else None,
        generation=_generation(generator.profile) if generator else None,
    )


async def _state(services: Services, model: ServedModel) -> EngineState:
    try:
        async with asyncio.timeout(STATE_SECONDS):
            found = await look_at(services, model)
    except (TimeoutError, *SUSPECTS):
        # Only the database knows of remote workers, and the list must not fail while it is away.
        return "unknown"
    return "ready" if isinstance(found, ReadyEngine) else found


def _generation(profile: Profile) -> Generation:
    def described(defaults: Defaults, num_frames: int | None = None, fps: float | None = None) -> RenderDefaults:
        return RenderDefaults(
            size="{}x{}".format(*defaults.size),
            num_inference_steps=profile.distilled_steps or defaults.num_inference_steps,
            guidance_scale=1 if is_distilled else defaults.guidance_scale,
            num_frames=num_frames,
            fps=fps,
        )

    is_distilled = profile.distilled_steps is not None
    offered = {
        "text_to_image": True,
        "text_to_video": not is_distilled,
        "image_to_video": True,
        **dict.fromkeys(("video_to_video", "transfer"), profile.takes_videos),
        **dict.fromkeys(("policy", "forward_dynamics", "inverse_dynamics"), profile.action_width > 0),
    }
    return Generation(
        modes=[mode for mode, is_offered in offered.items() if is_offered],
        sound=profile.makes_sound,
        fixed_steps=is_distilled,
        video=described(profile.video, profile.num_frames, profile.fps),
        image=described(profile.image),
        domains={
            name: next(iter(body.widths), None)
            for name, body in EMBODIMENTS.items()
            if profile.action_width and body.domain_id < profile.domains
        },
    )
