"""A request on its way to being resolved, and the choices that every mode makes alike."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NoReturn, TypeVar

from app.generation.options import Options, param_of
from app.schemas.fields import MAX_SIDE
from app.schemas.generation import GenerationBody, VideoBody
from app.schemas.options import MAX_FRAMES
from engines.base.errors import InvalidInput
from engines.generator.grid import FRAME_STEP, SIDE_STEP, Size, bucket_for, frames_rounded_up, resolution_near
from engines.generator.profile import Defaults, Profile
from engines.generator.request import Extension, Quality
from engines.media.conditioning import covering_size, frame_rate
from engines.media.items import MediaItem
from engines.media.source import Source

# A reference is scaled to cover the frame before it is cropped, which a sliver must not turn into gigabytes.
MOST_COVERING_PIXELS = 2**27
Body = TypeVar("Body", bound=GenerationBody)


@dataclass(frozen=True)
class Reference:
    param: str
    source: Source
    footage: MediaItem

    @property
    def is_video(self) -> bool:
        return self.footage.kind == "video"

    @property
    def frame_count(self) -> int:
        return len(self.footage.times)


@dataclass(frozen=True)
class Cut:
    """The frames of a reference that a render takes."""

    reference: Reference
    positions: Sequence[int]
    size: Size


@dataclass(frozen=True)
class Layout:
    """What a mode makes of a request."""

    size: Size
    defaults: Defaults
    num_frames: int = 1
    fps: float = 24.0
    image: Cut | None = None
    videos: Mapping[str, Cut] = field(default_factory=dict)
    extension: Extension | None = None


@dataclass
class Draft(Generic[Body]):
    body: Body
    options: Options
    profile: Profile
    warnings: list[str] = field(default_factory=list)
    quality: Quality = "standard"
    full_steps: int | None = None

    def refuse(self, option: str, reason: str) -> NoReturn:
        raise InvalidInput(param_of(self.body, option), reason)

    def drop(self, options: Iterable[str], when: str) -> None:
        dropped = [name for name in options if self.options.pop(name, None) is not None]
        self.warnings += [f"{name} has no effect {when}." for name in dropped]

    def given_size(self) -> Size | None:
        body = self.body
        if body.size is not None:
            if body.width not in (None, body.size[0]) or body.height not in (None, body.size[1]):
                raise InvalidInput("size", "it disagrees with width and height. Send one or the other.")
            return body.size
        if body.width is not None and body.height is not None:
            return body.width, body.height
        if body.width is not None or body.height is not None:
            raise InvalidInput("height" if body.height is None else "width", "send width and height together.")
        return None

    def size(self, default: Size) -> Size:
        if given := self.given_size():
            self.drop(["resolution", "aspect_ratio"], "beside a size")
        elif {"resolution", "aspect_ratio"} & self.options.keys():
            return self.bucket(default)
        width, height = given or default
        fitted = width - width % SIDE_STEP, height - height % SIDE_STEP
        if fitted != (width, height):
            self.warnings.append(f"size {width}x{height} became {spelt(fitted)}: sides are multiples of {SIDE_STEP}.")
        return fitted

    def bucket(self, near: Size) -> Size:
        width, height = map(int, self.options["aspect_ratio"].split(",")) if "aspect_ratio" in self.options else near
        return bucket_for((width, height), self.options.setdefault("resolution", resolution_near(near)))

    def cropped(self, reference: Reference, positions: Sequence[int], size: Size) -> Cut:
        shape = reference.footage.size
        if math.prod(covering_size(shape, size)) > MOST_COVERING_PIXELS:
            raise InvalidInput(reference.param, f"at {spelt(shape)} it is too far from {spelt(size)}. Crop it first.")
        if not math.isclose(shape[0] / shape[1], size[0] / size[1], rel_tol=0.05):
            self.warnings.append(f"{reference.param} is cropped around its centre to the shape of {spelt(size)}.")
        return Cut(reference, positions, size)


class VideoDraft(Draft[VideoBody]):
    def fps(self, video: Reference | None = None, default: float | None = None) -> float:
        """A video is taken frame by frame, so its own rate is the default."""
        if video is None or video.frame_count == 1:
            return self.body.fps or default or self.profile.fps
        own = frame_rate(video.footage)
        fps = self.body.fps or default or min(max(own, 1), 240)
        if not math.isclose(fps, own, rel_tol=0.01):
            self.warnings.append(f"{video.param} has {own:g} fps, and its frames are taken one by one at {fps:g} fps.")
        return fps

    def asked_frames(self, fps: float) -> int | None:
        body = self.body
        from_seconds = None if body.seconds is None else max(1, round(body.seconds * fps))
        asked = body.num_frames or from_seconds
        if asked and from_seconds and frames_rounded_up(from_seconds) != frames_rounded_up(asked):
            reason = f"at {fps:g} fps it is {from_seconds} frames, but num_frames is {asked}. Send only one."
            raise InvalidInput("seconds", reason)
        return asked

    def length(self, fps: float, default: int) -> int:
        asked = self.within_reach(self.asked_frames(fps) or default)
        if (frames := frames_rounded_up(asked)) != asked:
            self.warnings.append(f"{asked} frames became {frames}: a video has {FRAME_STEP}k+1 frames.")
        return frames

    def within_reach(self, frames: int) -> int:
        if frames > MAX_FRAMES:
            param = "seconds" if self.body.seconds and not self.body.num_frames else "num_frames"
            raise InvalidInput(param, f"that is {frames} frames, and the most is {MAX_FRAMES}. Ask for fewer.")
        return frames

    def first_or_last(self, video: Reference, count: int) -> range:
        positions = range(video.frame_count)
        return positions[-count:] if self.options.get("condition_video_keep") == "last" else positions[:count]


def spelt(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def same_shape(reference: Size, default: Size) -> Size:
    """The reference's proportions at the default's area."""
    scale = math.sqrt(math.prod(default) / math.prod(reference))
    width, height = (min(max(round(side * scale / SIDE_STEP) * SIDE_STEP, SIDE_STEP), MAX_SIDE) for side in reference)
    return width, height
