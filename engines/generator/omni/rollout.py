"""Forward dynamics over more actions than one chunk: each chunk starts from the last frame of the one before."""

from collections.abc import Callable
from typing import Any

import torch


def roll_out(forward: Callable[[Any], Any], req: Any) -> Any:
    """Each chunk is what a request of its own would give for that frame, with the next seed."""
    sampling, inputs = req.sampling_params, req.prompts[0]["additional_information"]
    rows, size, seed = sampling.extra_args["action"], sampling.extra_args["action_chunk_size"], sampling.seed
    videos, actions = [], []
    for index, first in enumerate(range(0, len(rows), size)):
        sampling.extra_args["action"] = rows[first : first + size]
        sampling.seed, sampling.generator = seed + index, None
        output = forward(req)
        payload = output.output["payload"]
        videos.append(payload.pop("video")[:, :, bool(index) :].cpu())
        actions.append(payload["actions"])
        last_frame = (videos[-1][:, :, -1].float() / 2 + 0.5).clamp(0, 1)
        inputs.pop("preprocessed_video", None)
        inputs["preprocessed_image"] = (last_frame * 255).round() / 255 * 2 - 1
    payload["video"] = torch.cat(videos, 2)[:, :, : len(rows) + 1]
    payload["actions"] = torch.cat(actions, 1)[:, : len(rows)]
    return output
