"""Forward dynamics over more actions than one chunk: each chunk starts from the last frame of the one before."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from engines.generator.omni.run import Run, from_first_rank


class Chunk(NamedTuple):
    video: torch.Tensor | None
    """Only the first rank keeps it. A VAE that is split gives the others nothing."""
    actions: torch.Tensor
    last_frame: torch.Tensor
    output: Any


def roll_out(forward: Callable[[Any], Any], req: Any, run: Run) -> Any:
    """Each chunk is what a request of its own would give for that frame, with the next seed."""
    sampling, inputs = req.sampling_params, req.prompts[0]["additional_information"]
    rows, size, seed = sampling.extra_args["action"], sampling.extra_args["action_chunk_size"], sampling.seed
    while (first := size * (index := len(run.rolled_out))) < len(rows):
        if index:
            inputs.pop("preprocessed_video", None)
            inputs["preprocessed_image"] = run.rolled_out[-1].last_frame
        sampling.extra_args["action"] = rows[first : first + size]
        sampling.seed, sampling.generator = seed + index, None
        payload = (output := forward(req)).output["payload"]
        decoded, video = payload.pop("video"), None
        frame = torch.empty(1, 3, sampling.height, sampling.width, dtype=torch.float32, device="cpu")
        if run.is_first_rank:
            video = decoded[:, :, bool(index) :].cpu()
            frame[:] = ((video[:, :, -1].float() / 2 + 0.5).clamp(0, 1) * 255).round() / 255 * 2 - 1
        del decoded
        run.keep_rolled_out(Chunk(video, payload["actions"], from_first_rank(frame), output))
    chunks: list[Chunk] = run.rolled_out
    payload = chunks[-1].output.output["payload"]
    payload["actions"] = torch.cat([chunk.actions for chunk in chunks], 1)[:, : len(rows)]
    if run.is_first_rank:
        payload["video"] = torch.cat([chunk.video for chunk in chunks], 2)[:, :, : len(rows) + 1]
    return chunks[-1].output
