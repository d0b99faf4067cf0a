"""The modes that go on from text, an image or a video's frames, and may have sound."""

import math

from app.generation.modes.base import VideoMode, same_shape, spelt
from app.generation.references import Reference
from app.schemas.fields import MAX_SIDE
from app.schemas.options import ConditionOptions
from engines.base.errors import InvalidInput
from engines.generator.grid import FRAME_STEP, SIDE_STEP, Size, frames_rounded_up
from engines.generator.request import REFERENCE, USUAL_CONDITION, ContinuationParams, Extension, GenerationRequest
from engines.media.conditioning import frame_rate, played_at

MAX_SOURCE_FRAMES = 30_000


class Continuation(VideoMode):
    def resolve(self) -> GenerationRequest:
        reference, profile = self.reference, self.profile
        size = self.size(same_shape(reference.media.size, profile.video.size) if reference else profile.video.size)
        if reference and reference.is_video:
            return self._from_video(reference, size, profile.num_frames)
        if reference is None and profile.distilled_steps is not None:
            raise InvalidInput("input_reference", "this distilled model makes video only from an image. Add one.")
        self.ignore(ConditionOptions.model_fields, "without a video as the reference")
        if reference:
            self.crop(REFERENCE, [0], size)
        fps = self.fps()
        return self._finish(size, self._length(fps, profile.num_frames), fps, from_image=reference is not None)

    @property
    def _condition_frames(self) -> int:
        return max(self.body.condition_frame_indexes_vision or USUAL_CONDITION) * FRAME_STEP + 1

    def _from_video(self, video: Reference, size: Size, default_length: int) -> GenerationRequest:
        if not self.profile.takes_videos:
            raise InvalidInput(video.param, "this checkpoint cannot start from a video. Send an image.")
        fps, needed = self.fps(video), self._condition_frames
        if (frames := self._length(fps, default_length)) < needed:
            reason = f"the render begins with {needed} frames of the video. Ask for more than that."
            raise InvalidInput("num_frames", reason)
        if video.frame_count < needed:
            self.warnings.append(
                f"{video.param} has {video.frame_count} of the {needed} frames needed: its last repeats."
            )
        self.crop(REFERENCE, self.first_or_last(video, needed), size)
        return self._finish(size, frames, fps, from_image=False)

    def _length(self, fps: float, default: int) -> int:
        asked = self.within_limit(self.asked_frames(fps) or default)
        if (frames := frames_rounded_up(asked)) != asked:
            self.warnings.append(f"{asked} frames became {frames}: a video has {FRAME_STEP}k+1 frames.")
        return frames

    def _source_size(self, video: Reference, *, is_ours: bool) -> Size:
        """A video that we rendered keeps its size, even above the default."""
        own, usual = video.media.size, self.profile.video.size
        is_usable = min(own) >= SIDE_STEP and max(own) <= MAX_SIDE and (is_ours or math.prod(own) <= math.prod(usual))
        size = self.size(own if is_usable else same_shape(own, usual))
        if not is_usable and self.given_size() is None:
            self.warnings.append(f"video is scaled from {spelt(own)} to {spelt(size)}. Send a size to choose another.")
        return size

    def _finish(
        self, size: Size, frames: int, fps: float, *, from_image: bool, extension: Extension | None = None
    ) -> GenerationRequest:
        defaults = (self.profile.image_to_video if from_image else None) or self.profile.video
        params = self._sound(frames, fps, extension.overlap if extension else 0)
        return self.video(size, frames, fps, defaults, params, from_image=from_image, extension=extension)

    def _sound(self, frames: int, fps: float, overlap: int) -> ContinuationParams:
        if self.reference and self.reference.has_sound and self.profile.makes_sound:
            self.default(generate_sound=True)
        if self.body.generate_sound and not self.profile.makes_sound:
            self.body.refuse("generate_sound", "this checkpoint makes no sound. Remove it.")
        if not self.body.generate_sound or self.body.sound_duration is None:
            return ContinuationParams()
        duration, seconds = self.body.sound_duration + overlap / fps, frames / fps
        if duration > seconds + 1 / fps:
            self.warnings.append(f"sound_duration became {seconds:g} s, which is the length of the render.")
            duration = seconds
        elif duration < seconds - 1 / fps:
            self.warnings.append(f"The last {seconds - duration:.3g} s are silent, since sound_duration is shorter.")
        return ContinuationParams(sound_duration=duration)


class Edit(Continuation):
    def resolve(self) -> GenerationRequest:
        """Keeps the source's size and length, as far as the model's own go."""
        video, source = self.references[REFERENCE], self.source
        length = max(self._condition_frames + FRAME_STEP, min(video.frame_count, self.profile.num_frames + FRAME_STEP))
        if length < video.frame_count and not (self.body.num_frames or self.body.seconds):
            self.warnings.append(f"video has {video.frame_count} frames, and the edit {length}. Send seconds for more.")
        is_ours = source is not None and (self.quality != "draft" or source.quality == "draft")
        return self._from_video(video, self._source_size(video, is_ours=is_ours), length)


class Extend(Continuation):
    shrinks_drafts = False  # The result holds its source.

    def resolve(self) -> GenerationRequest:
        video = self.references[REFERENCE]
        size = self._source_size(video, is_ours=self.source is not None)
        self.ignore(["condition_video_keep"], "on an extension")
        fps = self.body.fps or min(max(frame_rate(video.media), 1), 240)
        if video.media.seconds * fps > MAX_SOURCE_FRAMES:
            raise InvalidInput("video", f"it is over {MAX_SOURCE_FRAMES:,} frames at {fps:g} fps. Send only its end.")
        positions, overlap = played_at(video.media, fps), self._condition_frames
        if positions != list(range(video.frame_count)):
            self.warnings.append(
                f"video's {video.frame_count} frames became {len(positions)}, at a steady {fps:g} fps."
            )
        if not self.profile.takes_videos or len(positions) < overlap:
            cause = "video is too short for more" if self.profile.takes_videos else "this model takes no videos"
            self.warnings.append(f"It continues from the last frame alone: {cause}.")
            self.ignore(ConditionOptions.model_fields, "then")
            overlap = 1
        if (asked := self.asked_frames(fps)) is None:
            raise InvalidInput("seconds", "say how much time to add.", "missing_required_parameter")
        if (added := math.ceil(asked / FRAME_STEP) * FRAME_STEP) != asked:
            self.warnings.append(f"{asked} added frames became {added}: a video grows by {FRAME_STEP} at a time.")
        self.crop(REFERENCE, positions[-overlap:], size)
        extension = Extension(source_frames=len(positions), overlap=overlap, source_fps=self.body.source_fps)
        return self._finish(size, self.within_limit(overlap + added), fps, from_image=overlap == 1, extension=extension)
