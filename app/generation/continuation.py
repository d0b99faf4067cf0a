"""The modes that start from text, an image or a video's frames, and may have sound."""

import math

from app.generation.draft import Cut, Layout, Reference, VideoDraft, same_shape, spelt
from app.schemas.fields import MAX_SIDE
from app.schemas.options import ConditionOptions
from engines.base.errors import InvalidInput
from engines.generator.grid import FRAME_STEP, SIDE_STEP, Size
from engines.generator.profile import Defaults
from engines.generator.request import REFERENCE, USUAL_CONDITION, Extension
from engines.media.conditioning import frame_rate, played_at

MAX_SOURCE_FRAMES = 30_000


def from_reference(draft: VideoDraft, reference: Reference | None) -> Layout:
    profile = draft.profile
    size = draft.size(same_shape(reference.footage.size, profile.video.size) if reference else profile.video.size)
    if reference and reference.is_video:
        return _from_video(draft, reference, size, profile.num_frames)
    if reference is None and profile.distilled_steps is not None:
        raise InvalidInput("input_reference", "this distilled model makes video only from an image. Add one.")
    draft.drop(ConditionOptions.model_fields, "without a video as the reference")
    fps = draft.fps()
    image = draft.cropped(reference, [0], size) if reference else None
    return Layout(size, _recipe(draft, image), draft.length(fps, profile.num_frames), fps, image)


def edit(draft: VideoDraft, source: Reference, is_ours: bool) -> Layout:
    """Keeps the source's size and length, as far as the model's own go."""
    shortest = _condition_frames(draft) + FRAME_STEP
    length = max(shortest, min(source.frame_count, draft.profile.num_frames + FRAME_STEP))
    if length < source.frame_count and not (draft.body.num_frames or draft.body.seconds):
        draft.warnings.append(f"video has {source.frame_count} frames, and the edit {length}. Send seconds for more.")
    return _from_video(draft, source, _own_size(draft, source, is_ours), length)


def extension(draft: VideoDraft, source: Reference, is_ours: bool) -> Layout:
    body, size = draft.body, _own_size(draft, source, is_ours)
    draft.drop(["condition_video_keep"], "on an extension")
    fps = body.fps or min(max(frame_rate(source.footage), 1), 240)
    if source.footage.seconds * fps > MAX_SOURCE_FRAMES:
        raise InvalidInput("video", f"it is over {MAX_SOURCE_FRAMES:,} frames at {fps:g} fps. Send only its end.")
    positions, overlap = played_at(source.footage, fps), _condition_frames(draft)
    if positions != list(range(source.frame_count)):
        draft.warnings.append(f"video's {source.frame_count} frames became {len(positions)}, at a steady {fps:g} fps.")
    if not draft.profile.takes_videos or len(positions) < overlap:
        cause = "video is too short for more" if draft.profile.takes_videos else "this model takes no videos"
        draft.warnings.append(f"It continues from the last frame alone: {cause}.")
        draft.drop(ConditionOptions.model_fields, "then")
        overlap = 1
    if (asked := draft.asked_frames(fps)) is None:
        raise InvalidInput("seconds", "say how much time to add.", "missing_required_parameter")
    added = math.ceil(asked / FRAME_STEP) * FRAME_STEP
    if added != asked:
        draft.warnings.append(f"{asked} added frames became {added}: a video grows by {FRAME_STEP} at a time.")
    cut, frames = draft.cropped(source, positions[-overlap:], size), draft.within_reach(overlap + added)
    image, videos = (cut, {}) if overlap == 1 else (None, {REFERENCE: cut})
    joint = Extension(source_frames=len(positions), overlap=overlap)
    return Layout(size, _recipe(draft, image), frames, fps, image, videos, joint)


def settle_sound(draft: VideoDraft, layout: Layout) -> None:
    options, seconds = draft.options, layout.num_frames / layout.fps
    if not options.get("generate_sound"):
        draft.drop(["sound_duration"], "without generate_sound")
        return
    if not draft.profile.makes_sound:
        draft.refuse("generate_sound", "this checkpoint makes no sound. Remove it.")
    if layout.extension and "sound_duration" in options:
        options["sound_duration"] += layout.extension.overlap / layout.fps
    asked = options.get("sound_duration", seconds)
    if asked > seconds + 1 / layout.fps:
        draft.warnings.append(f"sound_duration became {seconds:g} s, which is the length of the render.")
        options["sound_duration"] = seconds
    elif asked < seconds - 1 / layout.fps:
        draft.warnings.append(f"The last {seconds - asked:.3g} s are silent, since sound_duration is shorter.")


def _from_video(draft: VideoDraft, video: Reference, size: Size, default_length: int) -> Layout:
    if not draft.profile.takes_videos:
        raise InvalidInput(video.param, "this checkpoint cannot start from a video. Send an image.")
    fps, needed = draft.fps(video), _condition_frames(draft)
    frames = draft.length(fps, default_length)
    if frames < needed:
        raise InvalidInput(
            "num_frames", f"the render begins with {needed} frames of the video. Ask for more than that."
        )
    if video.frame_count < needed:
        draft.warnings.append(f"{video.param} has {video.frame_count} of the {needed} frames needed: its last repeats.")
    cut = draft.cropped(video, draft.first_or_last(video, needed), size)
    return Layout(size, draft.profile.video, frames, fps, videos={REFERENCE: cut})


def _recipe(draft: VideoDraft, image: Cut | None) -> Defaults:
    return (image and draft.profile.image_to_video) or draft.profile.video


def _condition_frames(draft: VideoDraft) -> int:
    return int(max(draft.options.get("condition_frame_indexes_vision", USUAL_CONDITION)) * FRAME_STEP + 1)


def _own_size(draft: VideoDraft, source: Reference, is_ours: bool) -> Size:
    own, usual = source.footage.size, draft.profile.video.size
    is_usable = min(own) >= SIDE_STEP and max(own) <= MAX_SIDE and (is_ours or math.prod(own) <= math.prod(usual))
    size = draft.size(own if is_usable else same_shape(own, usual))
    if not is_usable and draft.given_size() is None:
        draft.warnings.append(f"video is scaled from {spelt(own)} to {spelt(size)}. Send a size to choose another.")
    return size
