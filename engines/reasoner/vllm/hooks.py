"""What we register with vLLM: a media connector, and processors in place of some of its own."""

from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from PIL import Image
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector

from engines.reasoner.family import Family
from engines.reasoner.interface import Media, TimedFrames

CONNECTOR = "cosmos-gateway"
# Their floats fit in a core's cache.
PATCHES_AT_ONCE = 128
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
        video = video.padded(family)
        frames = video.frames
        if family.tells_time_by == "positions":
            frames = even = frames.view(_EvenFrames)
            even.seconds_per_group = video.interval * family.group_frames
        return frames, video.metadata() | {"duration": video.timestamps[-1], "do_sample_frames": False}


def register_qwen2_5_processor() -> None:
    """vLLM's own tells the model that every video has 24 frames a second.

    Passing `video_metadata` with the request would mend that only while none of its videos is cached: the list is
    matched by position against the videos that are not.
    """
    from vllm.model_executor.models import qwen2_5_vl as stock

    class Processor(stock.Qwen2_5_VLMultiModalProcessor):
        def _postprocess_hf_mm_data(self, inputs: Any, _options: object, processed: Any) -> Any:
            videos = inputs.get("videos") or []
            if videos and all(isinstance(video, _EvenFrames) for video in videos):
                processed["second_per_grid_ts"] = torch.tensor([video.seconds_per_group for video in videos])
            return processed

    MULTIMODAL_REGISTRY.register_processor(
        Processor, info=stock.Qwen2_5_VLProcessingInfo, dummy_inputs=stock.Qwen2_5_VLDummyInputsBuilder
    )(stock.Qwen2_5_VLForConditionalGeneration)


def register_qwen3_processor() -> None:
    """vLLM's own turns a video into floats first, and then copies it five times over to cut it into patches."""
    from vllm.model_executor.models import qwen3_vl as stock

    class Processor(stock.Qwen3VLMultiModalProcessor):
        def _apply_hf_processor_main(self, mm_items: Any, hf_processor_mm_kwargs: Any) -> Any:
            options, context = hf_processor_mm_kwargs, self.info.ctx
            kinds = {kind for kind, count in mm_items.get_all_counts().items() if count}
            # Any other option may change how pixels become floats.
            if kinds != {"video"} or context.get_merged_mm_kwargs(options).keys() - {"size", "do_resize"}:
                return super()._apply_hf_processor_main(mm_items, options)
            as_bytes = {**options, "do_rescale": False, "do_normalize": False}
            processed = super()._apply_hf_processor_main(mm_items, as_bytes)
            processed["pixel_values_videos"] = _normalized(
                processed["pixel_values_videos"], self.info.get_video_processor(), context.model_config.dtype
            )
            return processed

    MULTIMODAL_REGISTRY.register_processor(
        Processor, info=stock.Qwen3VLProcessingInfo, dummy_inputs=stock.Qwen3VLDummyInputsBuilder
    )(stock.Qwen3VLForConditionalGeneration)


def _normalized(patches: torch.Tensor, processor: Any, dtype: torch.dtype) -> torch.Tensor:
    """Each row is a patch, with one colour after the other."""
    rescaling = processor.do_rescale, processor.rescale_factor
    normalizing = processor.do_normalize, tuple(processor.image_mean), tuple(processor.image_std)
    floats = torch.empty_like(patches, dtype=dtype)
    for source, target in zip(patches.split(PATCHES_AT_ONCE), floats.split(PATCHES_AT_ONCE), strict=True):
        by_colour = source.view(len(source), 3, 1, -1)
        target.copy_(processor.rescale_and_normalize(by_colour, *rescaling, *normalizing).view_as(target))
    return floats


def register_idefics3_processors() -> None:
    """vLLM's own count a SmolVLM image that fits one tile as no tiles, and the engine dies of it."""
    from vllm.model_executor.models import idefics3, smolvlm

    class Idefics3Info(idefics3.Idefics3ProcessingInfo):
        def get_num_patches(self, **arguments: object) -> int:
            return max(1, int(super().get_num_patches(**arguments)))

    class SmolVlmInfo(Idefics3Info, smolvlm.SmolVLMProcessingInfo):
        pass

    for model, info in (
        (idefics3.Idefics3ForConditionalGeneration, Idefics3Info),
        (smolvlm.SmolVLMForConditionalGeneration, SmolVlmInfo),
    ):
        MULTIMODAL_REGISTRY.register_processor(
            idefics3.Idefics3MultiModalProcessor, info=info, dummy_inputs=idefics3.Idefics3DummyInputsBuilder
        )(model)
