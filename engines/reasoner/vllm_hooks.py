"""The two places where we reach into vLLM."""

from contextvars import ContextVar
from typing import Any

import numpy as np
from PIL import Image
from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector

from engines.media.clips import Clip
from engines.reasoner.interface import Media

CONNECTOR = "cosmos-gateway"
request_media: ContextVar[Media] = ContextVar("request_media")


@MEDIA_CONNECTOR_REGISTRY.register(CONNECTOR)
class FittedMediaConnector(MediaConnector):
    """Hands vLLM's chat layer what we decoded, so that it fetches and resizes nothing itself."""

    async def fetch_image_async(self, image_url: str, **_options: object) -> Image.Image:
        picture = request_media.get()[image_url]
        assert isinstance(picture, Image.Image)
        return picture

    async def fetch_video_async(self, video_url: str, **_options: object) -> tuple[Any, dict[str, Any]]:
        clip = request_media.get()[video_url]
        assert isinstance(clip, Clip)
        frames = clip.frames
        # Qwen3-VL's time markers are index / fps, so indices in milliseconds carry any true time.
        milliseconds = [round(seconds * 1000) for seconds in clip.timestamps]
        if len(frames) % 2:  # It reads frames in pairs.
            frames = np.concatenate([frames, frames[-1:]])
            milliseconds.append(milliseconds[-1])
        return frames, {
            "fps": 1000.0,
            "frames_indices": milliseconds,
            "total_num_frames": milliseconds[-1] + 1,
            "duration": clip.timestamps[-1],
            "do_sample_frames": False,
        }


def count_unsplit_images() -> None:
    """vLLM counts a SmolVLM image that fits one tile as no tiles, and the engine dies of it."""
    from vllm.model_executor.models.idefics3 import Idefics3ProcessingInfo

    stock = Idefics3ProcessingInfo.get_num_patches

    def get_num_patches(self: object, **arguments: object) -> int:
        return max(1, int(stock(self, **arguments)))

    Idefics3ProcessingInfo.get_num_patches = get_num_patches
