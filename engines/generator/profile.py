"""What a Cosmos3 checkpoint can render and what it does by default, told from its own config."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from engines.base.checkpoints import Checkpoint
from engines.base.errors import StartFailed
from engines.generator import droid
from engines.generator.grid import bucket_for

EDGE_BACKBONE = "cosmos3_edge_nemotron_dense"
BASE_CHECKPOINTS = ("cosmos3-edge", "cosmos3-nano", "cosmos3-super")


@dataclass(frozen=True)
class Defaults:
    size: tuple[int, int]
    num_inference_steps: int
    guidance_scale: float
    flow_shift: float


@dataclass(frozen=True)
class TrainedRange:
    """What NVIDIA publishes as supported. The model runs beyond it, with worse results."""

    resolution: str
    frames: range


@dataclass(frozen=True)
class Profile:
    video: Defaults
    image: Defaults
    num_frames: int = 189
    fps: float = 24.0
    distilled_steps: int | None = None
    """Set for a distilled checkpoint, which has a fixed schedule and no guidance."""
    takes_videos: bool = True
    """For video-to-video and transfer."""
    makes_sound: bool = True
    action_width: int = 64
    """The widest action that it takes, or 0."""
    domains: int = 32
    has_own_size: bool = False
    """The operator has set the default size of a video."""
    action_steps: int = 30
    action_frames: int = 189
    """The most of a video that inverse dynamics reads by default."""
    image_to_video: Defaults | None = None
    """Where a video from an image has a recipe of its own."""
    trained: TrainedRange | None = None
    is_edge: bool = False
    is_droid_policy: bool = False
    takes_state: bool = True
    """NVIDIA's base checkpoints do not. Nothing in a fine-tune's files says whether it does."""


STANDARD = Profile(video=Defaults((1280, 720), 35, 6.0, 10.0), image=Defaults((1024, 1024), 50, 7.0, 3.0))
# From NVIDIA's cookbook and framework. vLLM-Omni's own constants lack the length, the range and the second recipe.
EDGE = Profile(
    video=Defaults((832, 480), 35, 5.0, 3.0),
    image=Defaults((640, 640), 50, 7.0, 3.0),
    num_frames=121,
    takes_videos=False,
    makes_sound=False,
    image_to_video=Defaults((832, 480), 20, 5.0, 8.0),
    trained=TrainedRange("480", range(50, 151)),
    is_edge=True,
)


class Embodiment(NamedTuple):
    """A body whose actions Cosmos3 was trained on."""

    domain_id: int
    widths: tuple[int, ...] = ()
    """The numbers in one action. The first is the usual one, and none means that it depends on the data set."""


EMBODIMENTS = {
    "no_action": Embodiment(0),
    "av": Embodiment(1, (9,)),
    "camera_pose": Embodiment(2, (9,)),
    "hand_pose": Embodiment(3),
    "pusht": Embodiment(4, (2,)),
    "libero": Embodiment(5, (10, 7, 13)),
    "umi": Embodiment(6, (10,)),
    "bridge_orig_lerobot": Embodiment(7, (10,)),
    # NVIDIA's DROID policy checkpoint predicts seven joints and the gripper.
    "droid_lerobot": Embodiment(8, (10, 8)),
    "robomind-franka": Embodiment(8, (10,)),
    **dict.fromkeys(("galbot", "embodiment_b"), Embodiment(9, (30,))),
    "robomind-franka-dual": Embodiment(12, (20,)),
    "robomind-ur": Embodiment(13, (10,)),
    **dict.fromkeys(("agibotworld", "agibot_gear_gripper", "agibot_gear_gripper_ext"), Embodiment(15, (29,))),
    **dict.fromkeys(("embodiment_c_gripper", "embodiment_c_gripper_ext"), Embodiment(15, (29,))),
    **dict.fromkeys(("xdof_yam", "molmoact2_yam", "abc_yam"), Embodiment(16, (20,))),
    "fractal": Embodiment(20, (10,)),
    "drawanything": Embodiment(21, (3,)),
    "behavior1k_lerobot": Embodiment(22, (23,)),
    "maniparena": Embodiment(23, (20,)),
}


def read_profile(checkpoint: Checkpoint) -> Profile:
    index = checkpoint.config("model_index.json") or checkpoint.config("modular_model_index.json") or {}
    if not str(index.get("_class_name")).startswith("Cosmos3"):
        raise StartFailed(
            f"{checkpoint.source} cannot be the generator: it has no model_index.json that names a Cosmos3 pipeline. "
            "Pass a Cosmos3 checkpoint in Diffusers layout to --generator, or `none`."
        )
    transformer = checkpoint.config("transformer/config.json") or {}
    scheduler = checkpoint.config("scheduler/scheduler_config.json") or {}
    base = EDGE if transformer.get("backbone_type") == EDGE_BACKBONE else STANDARD
    makes_sound = transformer.get("sound_gen")
    action_width = transformer.get("action_dim") or transformer.get("max_action_dim") or base.action_width
    profile = replace(
        base,
        makes_sound=base.makes_sound and bool(transformer.get("sound_dim") if makes_sound is None else makes_sound),
        action_width=action_width if transformer.get("action_gen") else 0,
        domains=transformer.get("num_embodiment_domains") or base.domains,
    )
    name = Path(checkpoint.source).name.lower()
    if name.endswith("policy-droid"):
        video = Defaults(bucket_for(droid.VIEW, "480"), droid.STEPS, droid.GUIDANCE, droid.FLOW_SHIFT)
        own: dict[str, Any] = {"num_frames": droid.HORIZON + 1, "fps": droid.FPS, "action_steps": droid.STEPS}
        return replace(profile, video=video, image_to_video=None, trained=None, is_droid_policy=True, **own)
    profile = replace(profile, takes_state=name not in BASE_CHECKPOINTS)
    if scheduler.get("_class_name") != "FlowMatchEulerDiscreteScheduler":
        return profile
    schedule = (scheduler.get("fixed_step_sampler_config") or {}).get("t_list") or []
    return replace(profile, distilled_steps=len(schedule), takes_videos=False, makes_sound=False, action_width=0)
