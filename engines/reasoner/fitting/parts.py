"""Decodes one image or video as planned, and gives the chat parts that stand for it. Every call blocks."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from engines.reasoner.fitting.fitter import FRAME_LABEL, START_LABEL, Fitter, Plan
from engines.reasoner.fitting.selection import DEFAULT_FPS
from engines.reasoner.interface import Json, Media, TimedFrames, media_part, text_part

SPARSE_SECONDS = 1.0
FONT_PIXELS = 20
# Pillow's own font is set at a fixed pitch, so that no system font is needed.
PITCH_PIXELS = 12


@dataclass(frozen=True)
class Fitted:
    parts: list[Json]
    media: Media
    report: Json


def decode(fitter: Fitter, plan: Plan) -> Fitted:
    video = fitter.item.read(plan.pick.positions.tolist(), plan.size)
    # A frame that came on screen before the window counts from the window's start.
    timestamps = [round(max(seconds, fitter.timeline.start), 3) for seconds in video.timestamps]
    frames = _with_time_overlay(video.frames, timestamps, fitter.strip) if fitter.strip else video.frames
    _, height, width, _ = frames.shape
    report = {
        "type": fitter.item.kind,
        "width": width,
        "height": height,
        "frames": len(frames),
        "timestamps": timestamps,
        "tokens": fitter.costs.exact(timestamps, (width, height)),
        "reduced": plan.reduced,
        "warnings": [*fitter.item.warnings, *_warnings(fitter, plan)],
    }
    return Fitted(*_present(fitter, TimedFrames(frames, timestamps, plan.pick.interval)), report)


def _present(fitter: Fitter, video: TimedFrames) -> tuple[list[Json], Media]:
    is_video = fitter.item.kind == "video"
    if is_video and fitter.family.takes_video:
        key = _key(video.frames, video.timestamps, video.interval)
        # Positions count from the first frame, wherever it lies in the video.
        starts_late = fitter.family.tells_time_by == "positions" and video.timestamps[0]
        opening = [text_part(START_LABEL.format(video.timestamps[0]))] if starts_late else []
        return [*opening, media_part("video", key)], {key: video}
    parts: list[Json] = []
    media: Media = {}
    for frame, seconds in zip(video.frames, video.timestamps, strict=True):
        key = _key(frame)
        parts += [*([text_part(FRAME_LABEL.format(seconds))] if is_video else []), media_part("image", key)]
        media[key] = Image.fromarray(frame)
    return parts, media


def _warnings(fitter: Fitter, plan: Plan) -> list[str]:
    timeline, selection = fitter.timeline, fitter.selection
    count = len(plan.pick.positions)
    warnings = []
    if count < (selection.num_frames or selection.min_frames or 0) and count == timeline.available:
        warnings.append(f"it has only {count} frames, which is fewer than were asked for.")
    if fitter.item.is_sampled and (lost := count - len(set(plan.pick.positions.tolist()))):
        warnings.append(f"this model takes evenly spaced frames, so {lost} gave way to repeats of others.")
    gap = (timeline.end - timeline.start) / count
    is_chosen_rate = "frames" not in plan.reduced and not selection.num_frames
    if gap > SPARSE_SECONDS and (count < timeline.available or "frames" in plan.reduced) and not is_chosen_rate:
        window = max(1, int(count / (selection.fps or DEFAULT_FPS)))
        warnings.append(
            f"the frames are sparse: the model saw one every {gap:.1f} s, and misses what happens between them. "
            f"Ask about windows with start and end, or use `cosmos-gateway ask --window {window}s`."
        )
    return warnings


def _key(pixels: NDArray[np.uint8], *timing: object) -> str:
    """vLLM caches by uuid without looking at the pixels, so it covers all that the model sees."""
    digest = hashlib.sha256(repr((pixels.shape, timing)).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def _with_time_overlay(frames: NDArray[np.uint8], timestamps: Sequence[float], strip_height: int) -> NDArray[np.uint8]:
    count, height, width, _ = frames.shape
    font = ImageFont.load_default(FONT_PIXELS)
    stamped = np.empty((count, height + strip_height, width, 3), np.uint8)
    stamped[:, :height] = frames
    for index, seconds in enumerate(timestamps):
        label = f"{seconds:.2f}s"
        # On a narrow frame the strip is drawn wide and then squeezed.
        strip = Image.new("L", (max(width, 2 * PITCH_PIXELS * len(label)), strip_height))
        # Frames are read in pairs, so their labels take different halves.
        centre = strip.width * (0.75 if index % 2 else 0.25)
        draw = ImageDraw.Draw(strip)
        for place, character in enumerate(label):
            x = centre + (place - (len(label) - 1) / 2) * PITCH_PIXELS
            draw.text((x, strip_height / 2), character, fill=255, font=font, anchor="mm")
        stamped[index, height:] = np.asarray(strip.resize((width, strip_height)))[..., None]
    return stamped
