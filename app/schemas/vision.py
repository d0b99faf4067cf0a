"""The options that choose frames and resolution, in each client's spelling."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from app.schemas.fields import Count, Numeric, Positive, Seconds, SourceFps
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel, agreed
from engines.reasoner.fitting.selection import FrameSelection

SYNONYMS = {
    "nframes": "num_frames",
    "video_start": "start",
    "video_end": "end",
    "start_time": "start",
    "end_time": "end",
}
RANGES = (("min_frames", "max_frames"), ("min_pixels", "max_pixels"), ("min_pixels", "total_pixels"))


def _only_item(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _unlimited(value: Any) -> Any:
    """vLLM's way to say that there is no limit."""
    return None if value in (-1, "-1") else value


Pixels = Annotated[int, Field(ge=1, le=2**50), Numeric]
ResizedSide = Annotated[int, Field(ge=1, le=16384), Numeric]
FrameCount = Annotated[Count | None, BeforeValidator(_unlimited), BeforeValidator(_only_item)]


class PixelRange(StrictModel):
    """Despite their names, these are pixel counts, summed over all frames."""

    shortest_edge: Pixels | None = None
    longest_edge: Pixels | None = None


class FrameOptions(StrictModel):
    fps: Annotated[Positive | None, BeforeValidator(_unlimited), BeforeValidator(_only_item)] = None
    num_frames: FrameCount = None
    nframes: FrameCount = None
    min_frames: Count | None = None
    max_frames: Count | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    video_start: Seconds | None = None
    video_end: Seconds | None = None
    start_time: Seconds | None = None
    end_time: Seconds | None = None
    source_fps: SourceFps | None = Field(None, description="The rate of a video that records no times.")

    min_pixels: Pixels | None = None
    max_pixels: Pixels | None = None
    total_pixels: Pixels | None = None
    size: PixelRange | None = None
    resized_width: ResizedSide | None = None
    resized_height: ResizedSide | None = None

    def frame_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(FrameOptions.model_fields), exclude_none=True)


class ProcessorOptions(FrameOptions):
    do_sample_frames: bool | None = Field(None, description="Either way, frames are chosen once.")


class VideoIoOptions(ProcessorOptions):
    frames_indices: Annotated[list[Annotated[int, Field(ge=0, le=2**31), Numeric]], Field(min_length=1)] | None = Field(
        None, description="For a list of frames: each one's number in a source that has `fps` frames a second."
    )
    total_num_frames: Count | None = Field(None, description="For a list of frames: how many the source has.")
    duration: Positive | None = Field(None, description="For a list of frames: how long the source lasts.")

    def frame_options(self) -> dict[str, Any]:
        options = super().frame_options()
        if "fps" in options and "num_frames" in options:
            # To vLLM's loader, the two together mean whichever gives fewer frames.
            options["max_frames"] = min(options.pop("num_frames"), options.get("max_frames", 2**31))
        return options


class MediaIoOptions(StrictModel):
    video: VideoIoOptions | None = None


def selection_of(sources: Iterable[FrameOptions | None], prefix: str = "") -> FrameSelection:
    """From places of equal rank, which must agree. `prefix` says in errors where they are."""
    asked: dict[str, Any] = {}
    for source in filter(None, sources):
        options = source.frame_options()
        summed = options.pop("size", {})
        options |= {"min_summed_pixels": summed.get("shortest_edge"), "max_summed_pixels": summed.get("longest_edge")}
        for spelling, value in options.items():
            name = SYNONYMS.get(spelling, spelling)
            asked[name] = agreed(prefix + ("size" if "summed" in name else spelling), asked.get(name), value)
    if "fps" in asked and "num_frames" in asked:
        raise InvalidInput(f"{prefix}num_frames", "it takes the place of fps. Give only one, or use max_frames.")
    width, height = asked.pop("resized_width", None), asked.pop("resized_height", None)
    if (width is None) != (height is None):
        missing = "resized_height" if width else "resized_width"
        raise InvalidInput(prefix + missing, "give resized_width and resized_height together.")
    return checked(replace(FrameSelection(**asked), size=width and (width, height)), prefix)


def checked(selection: FrameSelection, prefix: str = "") -> FrameSelection:
    given = selection.given()
    for low, high in RANGES:
        if given.get(low, 0) > given.get(high, float("inf")):
            raise InvalidInput(prefix + low, f"{given[low]:,} is above {high} ({given[high]:,}). Change one of them.")
    if given.get("min_summed_pixels", 0) > given.get("max_summed_pixels", float("inf")):
        raise InvalidInput(f"{prefix}size", "shortest_edge is above longest_edge. Change one of them.")
    if selection.end is not None and selection.end <= (selection.start or 0):
        raise InvalidInput(f"{prefix}end", f"{selection.end:g} s is not after start ({selection.start or 0:g} s).")
    return selection
