"""The Cosmos3 pipeline's own options. Each may stand in `extra_params` or at the top level."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from app.schemas.fields import (
    Boolean,
    Count,
    Fps,
    JsonText,
    LowerCase,
    Numeric,
    Prompt,
    Seconds,
    Side,
    SourceFps,
    as_numbers,
    not_a_boolean,
    parse_json_text,
)
from engines.base.validation import StrictModel
from engines.generator.droid import JOINTS
from engines.generator.request import ActionMode

MAX_FRAMES = 4001
MAX_ACTION_WIDTH = 1024


def _system_prompt_kind(value: Any) -> Any:
    """vLLM-Omni's image route names kinds of prompt here."""
    text = value.lower() if isinstance(value, str) else ""
    return False if text == "none" else text in ("custom", "dynamic") or text.startswith("en_") or value


def _resolution(value: Any) -> str:
    return str(value).strip().lower().removesuffix("p")


def _aspect_ratio(value: Any) -> str:
    return str(value).replace(" ", "").replace(":", ",").replace("/", ",")


def _ordered(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] > interval[1]:
        raise ValueError("give the lower timestep first.")
    return interval


def _control(value: Any) -> Any:
    """true, false, where the control is, or an object."""
    text = str(value).strip().lower()
    if isinstance(value, str) and text.startswith("{"):
        return parse_json_text(value)
    if text in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        return {} if text in ("true", "1", "yes", "on") else None
    return {"control_path": value} if isinstance(value, str) else value


def _action_rows(value: Any) -> Any:
    """Also takes a batch of one, and the `action` of an earlier job."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("data", "action", "actions") if key in value), value)
    if isinstance(value, list) and value and not isinstance(value[0], list):
        raise ValueError("should be a list of rows, like [[0.1, 0.2]]. In a form, send it as JSON text or as a file.")
    is_batch = isinstance(value, list) and len(value) == 1 and value[0] and isinstance(value[0][0], list)
    return value[0] if is_batch else value


def _latest_joints(value: Any) -> Any:
    """Of a history, the policy takes the last."""
    value = as_numbers(value)
    return value[-1] if isinstance(value, list) and value and all(isinstance(row, list) for row in value) else value


def _latest_gripper(value: Any) -> Any:
    value = _latest_joints(value)
    if isinstance(value, list) and len(value) != 1:
        raise ValueError(f"it has {len(value)} numbers. Send one, or a history of shape (T, 1).")
    return value[0] if isinstance(value, list) else value


def _joint_space(value: Any) -> str:
    if str(value).strip().lower() not in ("joint_pos", "jointpos", "joint_position"):
        raise ValueError("only joint positions are supported. Send joint_pos, or leave it out.")
    return "joint_pos"


def _always(uses_state: bool) -> bool:
    if not uses_state:
        raise ValueError("a state that is sent is used. Remove one or the other.")
    return uses_state


def _rectangular(rows: list[list[float]]) -> list[list[float]]:
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"row {number} has {len(row)} numbers, and row 0 has {len(rows[0])}. Make them alike.")
    return rows


FlowShift = Annotated[float, Field(ge=0.01, le=100), Numeric]
Guidance = Annotated[float, Field(ge=0, le=20), Numeric]
Timestep = Annotated[float, Field(ge=0, le=1000), Numeric]
Interval = Annotated[tuple[Timestep, Timestep], BeforeValidator(as_numbers), AfterValidator(_ordered)]
FrameNumber = Annotated[int, Field(ge=0, le=MAX_FRAMES), Numeric]
Resolution = Annotated[Literal["256", "480", "704", "720"], BeforeValidator(_resolution)]
Framing = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Strength = Annotated[Literal["none", "very_low", "low", "medium", "high", "very_high"], LowerCase]
# Not Numeric, which takes twice as long over a large array.
ActionRow = Annotated[
    list[Annotated[float, Field(ge=-1e9, le=1e9), BeforeValidator(not_a_boolean)]],
    Field(min_length=1, max_length=MAX_ACTION_WIDTH),
]
Action = Annotated[
    list[ActionRow],
    Field(min_length=1, max_length=MAX_FRAMES),
    BeforeValidator(_action_rows),
    JsonText,
    AfterValidator(_rectangular),
]
# The bounds catch degrees, and a gripper that is not scaled from 0 to 1.
Joint = Annotated[float, Field(ge=-2 * math.pi, le=2 * math.pi), Numeric]
Joints = Annotated[list[Joint], Field(min_length=JOINTS, max_length=JOINTS), BeforeValidator(_latest_joints)]
Gripper = Annotated[float, Field(ge=-0.5, le=1.5), Numeric, BeforeValidator(_latest_gripper)]


class Control(StrictModel):
    control_path: str | None = Field(None, description="A URL, an id, or a path under --allowed-local-media-path.")
    control_weight: Annotated[float, Field(ge=0, le=1e6), Numeric] | None = None


class EdgeControl(Control):
    preset_edge_threshold: Strength | None = None


class BlurControl(Control):
    preset_blur_strength: Strength | None = None


class PromptOptions(StrictModel):
    flow_shift: FlowShift | None = None
    negative_prompt: Prompt | None = None
    max_sequence_length: Annotated[int, Field(ge=1, le=32768), Numeric] | None = None
    use_resolution_template: Boolean | None = None
    use_duration_template: Boolean | None = None
    negative_metadata_mode: Annotated[Literal["none", "same", "inverse"], LowerCase] | None = None
    use_system_prompt: Annotated[Boolean, BeforeValidator(_system_prompt_kind)] | None = None
    system_prompt: Prompt | None = None
    guidance_interval: Interval | None = None
    guardrails: Boolean | None = None
    resolution: Resolution | None = None
    image_size: Resolution | None = Field(None, description="Same as resolution.")
    aspect_ratio: Annotated[Literal["16,9", "4,3", "1,1", "3,4", "9,16"], BeforeValidator(_aspect_ratio)] | None = None


class ConditionOptions(StrictModel):
    condition_frame_indexes_vision: (
        Annotated[list[FrameNumber], Field(min_length=1, max_length=MAX_FRAMES), BeforeValidator(as_numbers)] | None
    ) = None
    condition_video_keep: Annotated[Literal["first", "last"], LowerCase] | None = None


class SoundOptions(StrictModel):
    generate_sound: Boolean | None = None
    sound_gen: Boolean | None = Field(None, description="Same as generate_sound.")
    sound_duration: Annotated[Seconds, Field(gt=0)] | None = None
    audio_duration: Annotated[Seconds, Field(gt=0)] | None = Field(None, description="Same as sound_duration.")


class ActionOptions(StrictModel):
    action_mode: Annotated[ActionMode, LowerCase] | None = None
    action: Action | None = Field(
        None, description="Rows of numbers. In a form, JSON text, or a JSON, CSV or .npy file."
    )
    action_path: str | None = Field(None, description="Where such a file is.")
    domain_name: Annotated[str, Field(max_length=100), LowerCase] | None = None
    domain_id: Annotated[int, Field(ge=0, lt=2**31), Numeric] | None = None
    raw_action_dim: Annotated[int, Field(ge=1, le=MAX_ACTION_WIDTH), Numeric] | None = None
    action_chunk_size: Annotated[int, Field(ge=1, lt=MAX_FRAMES), Numeric] | None = None
    action_fps: Annotated[float, Field(ge=0.1, le=10_000), Numeric] | None = None
    framing: Framing | None = Field(None, description="Your own sentence about the camera, in place of view_point's.")
    rollout: Boolean | None = Field(None, description="In forward dynamics, render all the rows, chunk by chunk.")
    joint_position: Joints | None = Field(None, description="A policy's state: the arm's seven joints, in radians.")
    gripper_position: Gripper | None = Field(None, description="And its gripper, from 0 (open) to 1 (closed).")


class RobotState(StrictModel):
    """As vLLM-Omni's clients nest it."""

    joint_position: Joints = Field(alias="observation/joint_position")
    gripper_position: Gripper = Field(alias="observation/gripper_position")


class RobotOptions(StrictModel):
    """These of UnusedOptions take effect beside a robot's state."""

    action_space: Annotated[str, BeforeValidator(_joint_space)] | None = None
    image_width: Side | None = None
    image_height: Side | None = None
    history_length: Literal[1, "1"] | None = None
    conditioning_fps: Fps | None = None
    use_state: Annotated[Boolean, AfterValidator(_always)] | None = None
    format_prompt_as_json: Boolean | None = None


class TransferOptions(StrictModel):
    edge: Annotated[EdgeControl | None, BeforeValidator(_control)] = None
    blur: Annotated[BlurControl | None, BeforeValidator(_control)] = None
    depth: Annotated[Control | None, BeforeValidator(_control)] = None
    seg: Annotated[Control | None, BeforeValidator(_control)] = None
    wsm: Annotated[Control | None, BeforeValidator(_control)] = None
    control_guidance: Guidance | None = None
    control_guidance_interval: Interval | None = None
    num_video_frames_per_chunk: Annotated[FrameNumber, Field(ge=1)] | None = None
    num_conditional_frames: FrameNumber | None = None
    num_first_chunk_conditional_frames: FrameNumber | None = None
    max_frames: Count | None = None
    show_control_condition: Boolean | None = None
    show_input: Boolean | None = None
    share_vision_temporal_positions: Boolean | None = None
    emphasize_control_in_prompt: Boolean | None = None


class UnusedOptions(StrictModel):
    """Clients send these, and only the action modes read some of them. Otherwise each earns a warning."""

    view_point: Any = Field(None, description="In an action mode, where the camera is, such as ego_view.")
    action_normalization: Any = None
    action_space: Any = None
    image_height: Any = None
    image_width: Any = None
    history_length: Any = None
    conditioning_fps: Any = None
    use_state: Any = None
    format_prompt_as_json: Any = None
    deterministic_seed: Any = None
    session_id: Any = None


class VideoOptions(PromptOptions, ConditionOptions, SoundOptions, ActionOptions, TransferOptions, UnusedOptions):
    source_fps: SourceFps | None = Field(None, description="The rate of a reference or control that records no times.")
    action_view_point: Any = Field(None, description="Same as view_point.")
    action_cinematography_framing: Framing | None = Field(None, description="Same as framing.")
    observation: Annotated[RobotState | None, JsonText] = Field(None, description="Holds a policy's state.")
    robot_obs: Annotated[RobotState | None, JsonText] = Field(None, description="Same as observation.")
