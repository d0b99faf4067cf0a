"""Writes fitted images and videos into a request for a stock vLLM server. Every call blocks."""

import base64

from PIL import Image

from engines.media.encode import encode_image
from engines.reasoner.family import Family
from engines.reasoner.fitting.costs import in_groups
from engines.reasoner.interface import Json, Media, TimedFrames

JPEG_QUALITY = 95


def with_media_inline(request: Json, media: Media, family: Family) -> Json:
    """For at most one video, since vLLM takes one set of times for a request."""
    if not media:
        return request
    options: Json = {"mm_processor_kwargs": {"do_resize": False}} if family.takes_video else {}
    urls = {}
    for key, item in media.items():
        if isinstance(item, TimedFrames):
            timestamps = in_groups(item.timestamps, family)
            frames = [*item.frames, *[item.frames[-1]] * (len(timestamps) - len(item.frames))]
            urls[key] = "data:video/jpeg;base64," + ",".join(_jpeg(Image.fromarray(frame)) for frame in frames)
            _tell_the_time(options, item, timestamps, family)
        else:
            urls[key] = f"data:image/jpeg;base64,{_jpeg(item)}"

    def inline(part: Json) -> Json:
        return part | {part["type"]: {"url": urls[part[part["type"]]["url"]]}} if "uuid" in part else part

    messages = [
        message | {"content": list(map(inline, message["content"]))}
        if isinstance(message["content"], list)
        else message
        for message in request["messages"]
    ]
    return request | options | {"messages": messages}


def _tell_the_time(options: Json, video: TimedFrames, timestamps: list[float], family: Family) -> None:
    count = len(timestamps)
    if family.tells_time_by == "positions":
        timing = {"fps": 1 / video.interval, "frames_indices": list(range(count)), "total_num_frames": count}
        options["mm_processor_kwargs"]["video_metadata"] = [timing]
    else:
        milliseconds = [round(seconds * 1000) for seconds in timestamps]
        timing = {"fps": 1000, "frames_indices": milliseconds, "total_num_frames": max(count, milliseconds[-1] + 1)}
    options["media_io_kwargs"] = {"video": timing | {"num_frames": -1}}


def _jpeg(image: Image.Image) -> str:
    return base64.b64encode(encode_image(image, "jpeg", JPEG_QUALITY)).decode()
