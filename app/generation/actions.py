"""The modes that take or predict a robot's actions."""

from app.generation.draft import Cut, Layout, Reference, VideoDraft, same_shape, spelt
from app.schemas.options import ConditionOptions
from engines.base.errors import InvalidInput
from engines.base.validation import suggest
from engines.generator.embodiments import EMBODIMENTS
from engines.generator.grid import FRAME_STEP, Size, bucket_for, frames_rounded_down
from engines.generator.profile import Defaults
from engines.generator.request import REFERENCE

USUAL_CHUNK = 16
USUAL_RESOLUTION = "480"
GUIDANCE, FLOW_SHIFT = 1.0, 5.0


def with_actions(draft: VideoDraft, reference: Reference | None) -> Layout:
    profile, mode = draft.profile, draft.options["action_mode"]
    if not profile.action_width:
        draft.refuse("action_mode", "this checkpoint has no action modules. Remove it.")
    if mode != "forward_dynamics":
        draft.drop(["action"], f"in {mode}, which predicts it")
    elif "action" not in draft.options:
        draft.refuse("action", "forward_dynamics renders what the actions lead to. Add them.")
    _settle_embodiment(draft)
    is_inverse = mode == "inverse_dynamics"
    if reference is None or (is_inverse and not reference.is_video):
        param = reference.param if reference else "input_reference"
        raise InvalidInput(param, f"{mode} needs {'a video' if is_inverse else 'an image or video'}. Send one.")
    draft.drop(
        ["condition_frame_indexes_vision"] if reference.is_video else ConditionOptions.model_fields, f"in {mode}"
    )

    shape = reference.footage.size
    size = draft.size(
        same_shape(shape, profile.video.size) if profile.has_own_size else bucket_for(shape, USUAL_RESOLUTION)
    )
    fps = draft.fps(reference if is_inverse else None)
    frames = _settle_length(draft, fps, reference.frame_count if is_inverse else None)
    if is_inverse and reference.frame_count != frames:
        outcome = "its last repeats" if reference.frame_count < frames else "the rest are not read"
        draft.warnings.append(f"{reference.param} has {reference.frame_count} frames for these {frames}: {outcome}.")
    cut = Cut(reference, draft.first_or_last(reference, frames if is_inverse else 1), _within(draft, reference, size))
    image, videos = (None, {REFERENCE: cut}) if reference.is_video else (cut, {})
    return Layout(size, Defaults(size, profile.action_steps, GUIDANCE, FLOW_SHIFT), frames, fps, image, videos)


def _settle_embodiment(draft: VideoDraft) -> None:
    """A domain_id says that the client knows its checkpoint, so any width that the model holds will do."""
    options, profile = draft.options, draft.profile
    name, number = options.get("domain_name"), options.get("domain_id")
    if number is None and name is None:
        draft.refuse(
            "domain_name", f"say whose actions these are, or send a domain_id. One of: {', '.join(EMBODIMENTS)}."
        )
    if number is None and name not in EMBODIMENTS:
        draft.refuse(
            "domain_name", f"it is not known. {suggest(str(name), EMBODIMENTS)} A fine-tune's goes by domain_id."
        )
    named = EMBODIMENTS.get(name or "")
    if named and number not in (None, named.domain_id):
        draft.drop(["domain_name"], "beside another domain_id")
    known = (
        named if named and number is None else next((e for e in EMBODIMENTS.values() if e.domain_id == number), None)
    )
    if options.setdefault("domain_id", known.domain_id if known else 0) >= profile.domains:
        draft.refuse("domain_id", f"this checkpoint has the domains 0 to {profile.domains - 1}.")

    widths, given = known.widths if known else (), options.get("raw_action_dim")
    width = len(options["action"][0]) if "action" in options else given or next(iter(widths), None)
    culprit = "action" if "action" in options else "raw_action_dim"
    if width is None:
        draft.refuse("raw_action_dim", "this domain has no usual width. Say how many numbers an action has.")
    if given not in (None, width):
        draft.refuse("action", f"its rows have {width} numbers, but raw_action_dim is {given}.")
    if number is None and widths and width not in widths:
        remedy = f"For a fine-tune with another width, send domain_id {options['domain_id']}."
        draft.refuse(culprit, f"an action of {name} has {widths[0]} numbers, not {width}. {remedy}")
    if width > profile.action_width:
        draft.refuse(culprit, f"this checkpoint takes at most {profile.action_width} numbers an action, not {width}.")
    options["raw_action_dim"] = width


def _settle_length(draft: VideoDraft, fps: float, video_frames: int | None) -> int:
    options, body = draft.options, draft.body
    rows, asked = len(options.get("action", ())), draft.asked_frames(fps)
    if asked and not body.num_frames:
        asked += 1  # The first frame takes no time.
    from_video = video_frames and min(video_frames, draft.profile.action_frames) - 1
    from_length = asked and (rows if rows == asked else max(1, asked - 1))
    chunk = options.setdefault("action_chunk_size", from_length or rows or from_video or USUAL_CHUNK)
    frames: int = draft.within_reach(asked or chunk + 1)
    if frames not in (chunk, chunk + 1):
        param = "num_frames" if body.num_frames else "seconds"
        raise InvalidInput(param, f"{chunk} actions go with {chunk + 1} frames, or {chunk}, and not {frames}.")
    if rows not in (0, chunk):
        outcome = "its last repeats" if rows < chunk else "the rest are not used"
        draft.warnings.append(f"action has {rows} rows for a chunk of {chunk}: {outcome}.")
    if (made := frames_rounded_down(frames)) != frames:
        draft.warnings.append(f"{frames} frames became {made}: a video has {FRAME_STEP}k+1 frames.")
    return frames


def _within(draft: VideoDraft, reference: Reference, size: Size) -> Size:
    """Here the model crops and enlarges nothing. It fills the frame by mirroring, as it was trained."""
    shape = reference.footage.size
    scale = min(1, size[0] / shape[0], size[1] / shape[1])
    width, height = (max(1, int(scale * side + 0.5)) for side in shape)
    if width < 0.95 * size[0] or height < 0.95 * size[1]:
        draft.warnings.append(
            f"{reference.param} fills {width}x{height} of {spelt(size)}, and the model pads the rest."
        )
    return width, height
