"""Decodes and fits one picture or clip, and gives the chat parts that stand for it. Every call blocks."""

import hashlib
from dataclasses import dataclass

from PIL import Image

from engines.media import clips
from engines.media.pictures import read_picture
from engines.reasoner.family import Family
from engines.reasoner.fitting import Sampling, fit_size, plan_clip
from engines.reasoner.interface import Json, Media


@dataclass(frozen=True)
class Fitted:
    parts: list[Json]
    media: Media


def fit_picture(content: bytes, tokens: int, family: Family, sampling: Sampling) -> Fitted:
    picture = read_picture(content)
    size = fit_size(picture.size, tokens, family, sampling.max_pixels)
    return _picture_part(picture.resize(size, Image.Resampling.BICUBIC))


def fit_clip(content: bytes, tokens: int, family: Family, sampling: Sampling) -> Fitted:
    plan = plan_clip(clips.probe(content), tokens, family, sampling)
    clip = clips.sample(content, plan.moments, plan.size)
    if family.takes_video:
        key = _key(clip.frames.tobytes(), clip.frames.shape, clip.timestamps)
        return Fitted([_part("video_url", key)], {key: clip})
    fitted = Fitted([], {})
    for frame, seconds in zip(clip.frames, clip.timestamps, strict=True):
        picture = _picture_part(Image.fromarray(frame))
        fitted.parts.extend([{"type": "text", "text": f"Video frame at {seconds:.2f}s:"}, *picture.parts])
        fitted.media.update(picture.media)
    return fitted


def _picture_part(picture: Image.Image) -> Fitted:
    key = _key(picture.tobytes(), picture.size)
    return Fitted([_part("image_url", key)], {key: picture})


def _part(kind: str, key: str) -> Json:
    return {"type": kind, kind: {"url": key}, "uuid": key}


def _key(pixels: bytes, *layout: object) -> str:
    """vLLM caches by uuid without looking at the pixels, so it covers all that the model sees."""
    digest = hashlib.sha256(repr(layout).encode())
    digest.update(pixels)
    return digest.hexdigest()
