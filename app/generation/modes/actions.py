"""The modes that take or predict a robot's actions."""

import math

from app.generation.modes.base import VideoMode, same_shape, spelt
from app.generation.references import Excerpt, Reference
from app.schemas.options import MAX_FRAMES, ConditionOptions
from engines.base.errors import InvalidInput
from engines.base.validation import suggest
from engines.generator import droid
from engines.generator.captions import FRAMINGS
from engines.generator.grid import FRAME_STEP, Size, bucket_for, frames_rounded_down
from engines.generator.profile import EMBODIMENTS, Defaults
from engines.generator.request import REFERENCE, ActionParams, GenerationRequest

USUAL_CHUNK = 16
USUAL_RESOLUTION = "480"
GUIDANCE, FLOW_SHIFT = 1.0, 5.0


class Actions(VideoMode):
    shrinks_drafts = False  # Actions are predicted from the image as it is.

    def resolve(self) -> GenerationRequest:
        reference, profile, mode = self.reference, self.profile, self.body.action_mode
        if not profile.action_width:
            self.body.refuse("action_mode", "this checkpoint has no action modules. Remove it.")
        if profile.is_droid_policy and mode == "policy":
            self._default_to_droid()
            if not self.body.joint_position:
                self.warnings.append("without a state, these are the model's own rows, in which 1 is an open gripper.")
        if mode != "forward_dynamics":
            self.ignore(["action"], f"in {mode}, which predicts it")
            if self.body.rollout:
                self.body.refuse("rollout", "only forward_dynamics rolls out. Remove it.")
        elif self.body.action is None:
            self.body.refuse("action", "forward_dynamics renders what the actions lead to. Add them.")
        domain_id = self._domain_id()
        width, is_inverse = self._action_width(domain_id), mode == "inverse_dynamics"
        if reference is None or (is_inverse and not reference.is_video):
            param = reference.param if reference else "input_reference"
            raise InvalidInput(param, f"{mode} needs {'a video' if is_inverse else 'an image or video'}. Send one.")
        unused = ["condition_frame_indexes_vision"] if reference.is_video else ConditionOptions.model_fields
        self.ignore(unused, f"in {mode}")

        params = ActionParams(domain_id=domain_id, raw_action_dim=width, view_point=self._view_point())
        return self._render(reference, params)

    def _view_point(self) -> str | None:
        """As in NVIDIA's framework, one that is not known is no error."""
        if self.body.view_point is None:
            return None
        name = str(self.body.view_point).strip().lower()
        if self.body.framing:
            self.ignore(["view_point"], "beside framing, which replaces its sentence")
        elif self.body.joint_position and name != "concat_view":
            self.ignore(["view_point"], "beside a state, whose view is concat_view")
        elif name not in FRAMINGS:
            self.ignore(["view_point"], f"unless it is one of {', '.join(FRAMINGS)}")
        else:
            self.body = self.body.model_copy(update={"view_point": None})
            return name
        return None

    def _default_to_droid(self) -> None:
        body = self.body
        self.default(fps=droid.FPS, guidance_scale=droid.GUIDANCE)
        if body.domain_id is None and body.domain_name in (None, droid.DOMAIN):
            self.default(domain_name=droid.DOMAIN, raw_action_dim=droid.ACTION_WIDTH)
        if body.joint_position:
            self.default(raw_action_dim=droid.ACTION_WIDTH)
        if not (body.num_frames or body.seconds):
            self.default(action_chunk_size=droid.HORIZON)

    def _render(self, reference: Reference, params: ActionParams) -> GenerationRequest:
        profile, is_inverse = self.profile, self.body.action_mode == "inverse_dynamics"
        shape, count = reference.media.size, reference.frame_count
        usual = same_shape(shape, profile.video.size) if profile.has_own_size else bucket_for(shape, USUAL_RESOLUTION)
        size, fps = self.size(usual), self.fps(reference if is_inverse else None)
        chunk, frames = self._rollout(fps) if self.body.rollout else self._chunk_and_frames(fps, is_inverse * count)
        if is_inverse and count != frames:
            outcome = "its last repeats" if count < frames else "the rest are not read"
            self.warnings.append(f"{reference.param} has {count} frames for these {frames}: {outcome}.")
        self._take(reference, frames if is_inverse else 1, self._size_within(reference, size))
        defaults = Defaults(size, profile.action_steps, GUIDANCE, FLOW_SHIFT)
        params = params.model_copy(update={"action_chunk_size": chunk})
        return self.video(size, frames, fps, defaults, params, from_image=not reference.is_video)

    def _take(self, reference: Reference, count: int, size: Size) -> None:
        positions = self.first_or_last(reference, count)
        self.excerpts[REFERENCE] = Excerpt(reference, positions, size)
        if self.body.action_mode != "inverse_dynamics" and reference.frame_count > 1:
            used, other = ("last", "first") if positions[0] else ("first", "last")
            frame = f"only its {used} frame, at {reference.media.times[positions[0]]:.2f} s, is used"
            self.warnings.append(f"{reference.param} is a video: {frame}. For the {other}, set condition_video_keep.")

    def _rollout(self, fps: float) -> tuple[int, int]:
        """A length that is asked for is that of a chunk, as it is without a rollout."""
        body, rows = self.body, len(self.body.action or ())
        asked = self.asked_frames(fps)
        from_length = asked and asked - bool(body.num_frames)
        chunk = body.action_chunk_size or from_length or USUAL_CHUNK
        if chunk % FRAME_STEP or from_length not in (None, chunk):
            reason = f"in a rollout it is a multiple of {FRAME_STEP}, and num_frames is one more or left out."
            body.refuse("action_chunk_size", reason)
        if body.seed is not None and body.seed + math.ceil(rows / chunk) > 2**63:
            raise InvalidInput("seed", "each chunk uses the next seed, which must be below 2^63. Lower it.")
        if rows >= MAX_FRAMES:
            body.refuse("action", f"it has {rows} rows, and the most for a rollout is {MAX_FRAMES - 1}.")
        return chunk, rows + 1

    def _domain_id(self) -> int:
        name, number = self.body.domain_name, self.body.domain_id
        named = EMBODIMENTS.get(name or "")
        if number is None:
            if name is None:
                names = ", ".join(EMBODIMENTS)
                self.body.refuse("domain_name", f"say whose actions these are, or send a domain_id. One of: {names}.")
            if named is None:
                remedy = f"{suggest(name, EMBODIMENTS)} A fine-tune's goes by domain_id."
                self.body.refuse("domain_name", f"it is not known. {remedy}")
            number = named.domain_id
        elif named and named.domain_id != number:
            self.ignore(["domain_name"], "beside another domain_id")
        if number >= self.profile.domains:
            self.body.refuse("domain_id", f"this checkpoint has the domains 0 to {self.profile.domains - 1}.")
        return number

    def _action_width(self, domain_id: int) -> int:
        """A domain_id says that the client knows its checkpoint, so any width that the model holds will do."""
        body, most = self.body, self.profile.action_width
        name = body.domain_name if body.domain_id is None else None
        widths = (
            EMBODIMENTS[name].widths
            if name
            else next((known.widths for known in EMBODIMENTS.values() if known.domain_id == domain_id), ())
        )
        param = "action" if body.action else "raw_action_dim"
        width = len(body.action[0]) if body.action else body.raw_action_dim or next(iter(widths), None)
        if width is None:
            self.body.refuse(param, "this domain has no usual width. Say how many numbers an action has.")
        if body.raw_action_dim not in (None, width):
            self.body.refuse(param, f"its rows have {width} numbers, but raw_action_dim is {body.raw_action_dim}.")
        if name and widths and width not in widths:
            remedy = f"For a fine-tune with another width, send domain_id {domain_id}."
            self.body.refuse(param, f"an action of {name} has {widths[0]} numbers, not {width}. {remedy}")
        if width > most:
            self.body.refuse(param, f"this checkpoint takes at most {most} numbers an action, not {width}.")
        return width

    def _chunk_and_frames(self, fps: float, video_frames: int | None) -> tuple[int, int]:
        body = self.body
        rows, asked = len(body.action or ()), self.asked_frames(fps)
        if asked and not body.num_frames:
            asked += 1  # The first frame takes no time.
        from_video = video_frames and min(video_frames, self.profile.action_frames) - 1
        from_length = asked and (rows if rows == asked else max(1, asked - 1))
        chunk = body.action_chunk_size or from_length or rows or from_video or USUAL_CHUNK
        frames = self.within_limit(asked or chunk + 1)
        if frames not in (chunk, chunk + 1):
            param = "num_frames" if body.num_frames else "seconds"
            raise InvalidInput(param, f"{chunk} actions go with {chunk + 1} frames, or {chunk}, and not {frames}.")
        if rows not in (0, chunk):
            outcome = "its last repeats" if rows < chunk else "the rest are not used, unless rollout is true"
            self.warnings.append(f"action has {rows} rows for a chunk of {chunk}: {outcome}.")
        if (made := frames_rounded_down(frames)) != frames:
            self.warnings.append(f"{frames} frames became {made}: a video has {FRAME_STEP}k+1 frames.")
        return chunk, frames

    def _size_within(self, reference: Reference, size: Size) -> Size:
        """Here the model crops and enlarges nothing. It fills the frame by mirroring, as it was trained."""
        shape = reference.media.size
        scale = min(1, size[0] / shape[0], size[1] / shape[1])
        width, height = (max(1, int(scale * side + 0.5)) for side in shape)
        if width < 0.95 * size[0] or height < 0.95 * size[1]:
            filled = f"{width}x{height} of {spelt(size)}"
            self.warnings.append(f"{reference.param} fills {filled}, and the model pads the rest.")
        return width, height
