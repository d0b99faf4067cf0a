"""How NVIDIA's Policy-DROID checkpoints were shown a robot in training. The wording and the layout are theirs."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines.generator.captions import FRAMINGS, action_caption
from engines.generator.grid import Size
from engines.generator.request import GenerationRequest

DOMAIN = "droid_lerobot"
JOINTS = 7
ACTION_WIDTH = JOINTS + 1
HORIZON, FPS, STEPS, GUIDANCE, FLOW_SHIFT = 32, 15.0, 4, 3.0, 5.0
VIEW: Size = (640, 540)
# The Edge checkpoint is guided only in its first step.
EDGE_GUIDANCE_INTERVAL = (960.0, 1000.0)
CAMERAS = ("wrist_image_left", "exterior_image_1_left", "exterior_image_2_left")
FRAMING = (
    f"{FRAMINGS['concat_view']} "
    "The top row is from the wrist-mounted camera. "
    "The bottom row contains two horizontally concatenated third-person perspective views of the scene from opposite "
    "sides, with the robot visible."
)

Pixels = NDArray[np.uint8]


def resized(image: Image.Image, size: Size) -> Image.Image:
    """Bilinear, without the smoothing that `Image.resize` would add."""
    if image.size == size:
        return image
    scales = (image.width / size[0], 0, 0, 0, image.height / size[1], 0)
    return image.transform(size, Image.Transform.AFFINE, scales, Image.Resampling.BILINEAR)


def joined_views(wrist: Pixels, left: Pixels, right: Pixels) -> Pixels:
    """The wrist camera above the two others, which get half its width and height."""
    half = wrist.shape[1] // 2, wrist.shape[0] // 2
    below = [np.asarray(resized(Image.fromarray(view), half)) for view in (left, right)]
    return np.vstack([wrist, np.hstack(below)])


def caption(request: GenerationRequest) -> str:
    options, seconds = request.extra_params, request.num_frames / int(request.fps)
    assert options.canvas
    (width, height), task, framing = options.canvas, request.prompt.rstrip(), options.framing or FRAMING
    if not options.format_prompt_as_json:
        length = f"The video is {int(seconds):.1f} seconds long and is of {int(request.fps)} FPS."
        return (
            f"{task}{'.' * (not task.endswith('.'))} {framing} {length} This video is of {height}x{width} resolution."
        )
    return action_caption(task, framing, request.num_frames, int(request.fps), options.canvas)


def state_row(joints: list[float], gripper: float) -> list[float]:
    """To the model, 1 is an open gripper. To the robot, it is a closed one."""
    return [*joints, float(1 - np.float32(gripper))]


def robot_actions(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """The model's first row is the state that it was given."""
    return np.hstack([rows[1:, :-1], 1 - rows[1:, -1:]])
