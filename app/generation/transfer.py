"""The mode that renders a video to follow edges, blur, depth, segments or a world-state map."""

from collections.abc import Mapping
from dataclasses import replace

from app.generation.draft import Layout, Reference, VideoDraft, same_shape, spelt
from app.schemas.options import ConditionOptions
from engines.base.errors import InvalidInput
from engines.generator.grid import FRAME_STEP, frames_rounded_up
from engines.generator.request import CONTROL_TYPES, REFERENCE

# guidance_scale and control_guidance for a control that stands alone.
GUIDANCES = {"edge": (3.0, 1.5), "blur": (3.0, 1.5), "depth": (3.0, 1.5), "seg": (3.0, 2.0), "wsm": (1.0, 3.0)}
CHUNK_FRAMES, WSM_CHUNK_FRAMES, WSM_FPS = 93, 101, 10.0
PRESETS = {"edge": "preset_edge_threshold", "blur": "preset_blur_strength"}


def with_controls(draft: VideoDraft, reference: Reference | None, controls: Mapping[str, Reference]) -> Layout:
    options, profile = draft.options, draft.profile
    names: list[str] = [name for name in CONTROL_TYPES if name in options]
    if not profile.takes_videos:
        draft.refuse(names[0], "this checkpoint cannot do transfer. Remove the control.")
    if reference and not reference.is_video:
        raise InvalidInput(reference.param, "transfer takes a video here, and no image. Send a video, or none.")
    _check_controls(draft, names, reference, controls)
    draft.drop(
        ["system_prompt", "use_system_prompt", "guidance_interval", *ConditionOptions.model_fields], "in transfer"
    )
    videos = {**({REFERENCE: reference} if reference else {}), **controls}
    if reference and set(names) == controls.keys() and not _uses_the_reference(draft):
        draft.warnings.append(f"{reference.param} sets only the shape and rate, since every control is given.")
        del videos[REFERENCE]
    lead = reference or next(iter(controls.values()))

    if given := draft.given_size():
        draft.drop(["aspect_ratio"], "beside a size")
    size = draft.bucket(given or same_shape(lead.footage.size, profile.video.size))
    if given not in (None, size):
        draft.warnings.append(
            f"size {spelt(given or size)} became {spelt(size)}: transfer renders only the model's own."
        )
    is_wsm = names == ["wsm"]
    fps = draft.fps(lead, WSM_FPS if is_wsm else None)
    frames = _settle_length(draft, fps, list(videos.values()))
    _settle_chunks(draft, frames, WSM_CHUNK_FRAMES if is_wsm else CHUNK_FRAMES)
    guidance, control_guidance = GUIDANCES[names[0]] if len(names) == 1 else (profile.video.guidance_scale, 1.0)
    options.setdefault("control_guidance", control_guidance)
    cuts = {name: draft.cropped(video, range(frames), size) for name, video in videos.items()}
    return Layout(size, replace(profile.video, guidance_scale=guidance), frames, fps, videos=cuts)


def _uses_the_reference(draft: VideoDraft) -> bool:
    return bool(draft.options.get("show_input") or draft.options.get("num_first_chunk_conditional_frames"))


def _check_controls(
    draft: VideoDraft, names: list[str], reference: Reference | None, controls: Mapping[str, Reference]
) -> None:
    for name in names:
        if name not in controls and not (name in PRESETS and reference):
            derived = ", or a video as input_reference to work it out from" if name in PRESETS else ""
            draft.refuse(name, f"send the control as control_reference with control_type {name}{derived}.")
        if name in controls and draft.options[name].pop(PRESETS.get(name), None):
            draft.warnings.append(f"{PRESETS[name]} has no effect on a control that is given.")
    weights = [draft.options[name].get("control_weight", 1) for name in names]
    if not any(weights):
        draft.refuse(names[0], "at least one control_weight should be above 0.")
    if weights != [1] and len(names) == 1:
        draft.warnings.append("control_weight has no effect on a single control. Use control_guidance.")
    if reference is None and _uses_the_reference(draft):
        name = "show_input" if draft.options.get("show_input") else "num_first_chunk_conditional_frames"
        draft.refuse(name, "it needs a video as input_reference. Add one.")


def _settle_length(draft: VideoDraft, fps: float, videos: list[Reference]) -> int:
    shortest = min(videos, key=lambda video: video.frame_count)
    limits = [draft.asked_frames(fps), draft.options.pop("max_frames", None)]
    asked = limits[0] or min(limits[1] or 2**31, max(video.frame_count for video in videos))
    frames = min(filter(None, [*limits, shortest.frame_count]))
    if frames < asked:
        cause = f"{shortest.param} has no more" if frames == shortest.frame_count else "that is max_frames"
        draft.warnings.append(f"{asked} frames became {frames}: {cause}.")
    return draft.within_reach(frames)


def _settle_chunks(draft: VideoDraft, frames: int, usual: int) -> None:
    options = draft.options
    asked = options.get("num_video_frames_per_chunk", usual)
    chunk = options["num_video_frames_per_chunk"] = frames_rounded_up(asked)
    if chunk != asked:
        draft.warnings.append(f"num_video_frames_per_chunk became {chunk}: a video has {FRAME_STEP}k+1 frames.")
    if options.setdefault("num_conditional_frames", 1) >= chunk and frames > chunk:
        draft.refuse("num_conditional_frames", f"it should be below num_video_frames_per_chunk ({chunk}).")
