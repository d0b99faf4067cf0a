"""The JSON caption with which the action modes were trained. The wording and the layout are NVIDIA's."""

import json
import math

from engines.generator.grid import BUCKETS, Size
from engines.generator.request import GenerationRequest

FRAMINGS = {
    "ego_view": "This video is captured from a first-person perspective looking at the scene.",
    "third_person_view": (
        "This video is captured from a third-person perspective looking towards the agent from the front."
    ),
    "wrist_view": "This video is captured from a wrist-mounted camera.",
    "concat_view": "This video contains concatenated views from multiple camera perspectives.",
    "top_down_2d_view": "This video is captured from a top-down view of a flat 2D scene.",
    "video_game_view": "This video is captured from an in-game camera perspective in a virtual environment.",
}
ASPECT_RATIOS = ("1,1", "4,3", "16,9", "3,4", "9,16")


def framed_prompt(request: GenerationRequest) -> str:
    """vLLM-Omni reads no view point, so one that is given goes into the prompt here."""
    framing = request.extra_params.framing or FRAMINGS.get(request.extra_params.view_point or "")
    if framing is None or not is_instruction(request.prompt):
        return request.prompt
    size = request.width, request.height
    return action_caption(request.prompt, framing, request.frames_at_once, request.fps, size)


def is_instruction(prompt: str) -> bool:
    """One that is blank, or a caption already, stays as it is."""
    try:
        return not isinstance(json.loads(prompt), dict)
    except (ValueError, RecursionError):
        return bool(prompt.strip())


def action_caption(task: str, framing: str, frames: int, fps: float, size: Size) -> str:
    (width, height), task, seconds = size, task.strip(), frames / fps
    named = {size: ratio for sizes in BUCKETS.values() for size, ratio in zip(sizes, ASPECT_RATIOS, strict=True)}
    common, end = math.gcd(width, height), divmod(round(seconds), 60)
    action = {"time": "0:00-{}:{:02}".format(*end), "description": task + "." * (not task.endswith((".", "!", "?")))}
    return json.dumps(
        {
            "cinematography": {"framing": framing},
            "actions": [action],
            "duration": f"{int(seconds)}s",
            "fps": float(fps),
            "resolution": {"H": height, "W": width},
            "aspect_ratio": named.get(size, f"{width // common},{height // common}"),
        }
    )
