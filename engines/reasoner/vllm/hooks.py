"""The places where we reach into vLLM."""

from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from PIL import Image
from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector

from engines.reasoner.family import Family
from engines.reasoner.fitting.costs import in_groups
from engines.reasoner.interface import Media, TimedFrames

CONNECTOR = "cosmos-gateway"
request_media: ContextVar[tuple[Media, Family]] = ContextVar("request_media")


class _EvenFrames(np.ndarray):
    """Carries the frames' spacing past vLLM's parser, which drops a Qwen2.5-VL video's metadata."""

    seconds_per_group: float


@MEDIA_CONNECTOR_REGISTRY.register(CONNECTOR)
class FittedMediaConnector(MediaConnector):
    """Hands vLLM's chat layer what we decoded, so that it fetches and resizes nothing itself."""

    async def fetch_image_async(self, image_url: str, **_options: object) -> Image.Image:
        image = request_media.get()[0][image_url]
        assert isinstance(image, Image.Image)
        return image

    async def fetch_video_async(self, video_url: str, **_options: object) -> tuple[Any, dict[str, Any]]:
        media, family = request_media.get()
        video = media[video_url]
        assert isinstance(video, TimedFrames)
        timestamps = in_groups(video.timestamps, family)
        frames = video.frames
        if len(frames) < len(timestamps):
            frames = np.concatenate([frames, frames[-1:]])
        if family.tells_time_by == "positions":
            frames = even = frames.view(_EvenFrames)
            even.seconds_per_group = video.interval * family.group_frames
        # Qwen3-VL's time markers are index / fps, so indices in milliseconds carry any true time.
        milliseconds = [round(seconds * 1000) for seconds in timestamps]
        return frames, {
            "fps": 1000.0,
            "frames_indices": milliseconds,
            "total_num_frames": milliseconds[-1] + 1,
            "duration": timestamps[-1],
            "do_sample_frames": False,
        }


def tell_qwen2_5_the_time() -> None:
    """vLLM tells it that every video has 24 frames a second.

    Passing `video_metadata` with the request would mend that only while none of its videos is cached: the list is
    matched by position against the videos that are not.
    """
    from vllm.model_executor.models.qwen2_5_vl import Qwen2_5_VLMultiModalProcessor

    def postprocess(_self: object, inputs: Any, _options: object, processed: Any) -> Any:
        videos = inputs.get("videos") or []
        if videos and all(isinstance(video, _EvenFrames) for video in videos):
            processed["second_per_grid_ts"] = torch.tensor([video.seconds_per_group for video in videos])
        return processed

    Qwen2_5_VLMultiModalProcessor._postprocess_hf_mm_data = postprocess


def count_unsplit_images() -> None:
    """vLLM counts a SmolVLM image that fits one tile as no tiles, and the engine dies of it."""
    from vllm.model_executor.models.idefics3 import Idefics3ProcessingInfo

    stock = Idefics3ProcessingInfo.get_num_patches

    def get_num_patches(self: object, **arguments: object) -> int:
        return max(1, int(stock(self, **arguments)))

    Idefics3ProcessingInfo.get_num_patches = get_num_patches
