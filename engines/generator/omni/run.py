"""One render inside the model: it skips the steps that are done, saves its state, makes previews, pauses and stops.

Every rank runs this. Checking for cancellation or for a wish is a collective call, so it stands only where all ranks
pass equally often. Only the first rank writes or sends anything.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import accumulate
from typing import Any, NoReturn, get_args

import numpy as np
import torch
from torch import distributed
from vllm_omni.diffusion.cancellation import check_request_cancellation
from vllm_omni.diffusion.distributed.parallel_state import get_world_group
from vllm_omni.platforms import current_omni_platform

from engines.generator.channel import Channel, Event, Wish
from engines.generator.grid import FRAME_STEP
from engines.generator.omni import state
from engines.generator.omni.vae_pass import VaePass, is_inside_a_pass

logger = logging.getLogger(__name__)

CANCEL_POLL_SECONDS = 0.002
# Unless it finishes a chunk sooner. A robot that never rests would otherwise leave it one layer between two calls.
SHORTEST_VAE_TURN_SECONDS = 0.05
LOOP_STAGES = ("denoising", "decoding")
_saver = ThreadPoolExecutor(1, thread_name_prefix="save-state")


def from_first_rank(tensor: torch.Tensor) -> torch.Tensor:
    if distributed.is_initialized() and (ranks := get_world_group()).world_size > 1:
        distributed.broadcast(tensor, ranks.first_rank, ranks.cpu_group)
    return tensor


def _shares_before_chunks(vae: Any, latents: torch.Tensor) -> list[float]:
    frames, height, width = latents.shape[2:]
    side, stride = (
        n // vae.spatial_compression_ratio for n in (vae.tile_sample_min_width, vae.tile_sample_stride_width)
    )
    is_tiled = vae.use_tiling and max(height, width) > side
    tiles = math.ceil(height / stride) * math.ceil(width / stride) if is_tiled else 1
    done = list(accumulate([1, *[FRAME_STEP] * (frames - 1)] * tiles, initial=0))
    return [count / done[-1] for count in done]


class Run:
    def __init__(self, channel: Channel, vae: Any, decode: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.channel, self._vae, self._decode = channel, vae, decode
        self.is_first_rank = not distributed.is_initialized() or distributed.get_rank() == 0
        self._loops = state.read(channel.earlier_state) if channel.earlier_state.exists() else []
        """Transfer and rollouts have one for each chunk."""
        self._vae_results: list[torch.Tensor] = []
        self._pass: VaePass | None = None
        self.rolled_out: list[Any] = []
        """With these three, a render that has yielded encodes and decodes nothing twice."""
        self._decoded: Iterator[float] | None = None
        """How many of its videos are decoded before each chunk that is left."""
        self._is_only_rank = not distributed.is_initialized() or distributed.get_world_size() == 1
        self._has_ever_yielded = False
        self._furthest_stage = 0
        """Counted through all its loops."""
        self._saved_steps, self._saved_at = self._steps, time.monotonic()
        self._saving: Future[None] | None = None
        self.video_shape, self.has_given_frames = torch.Size(), False

    def begin_turn(self) -> None:
        self._loop = len(self.rolled_out) - 1
        self._step = self._vae_result = -1
        self._predict: Callable[[], torch.Tensor] | None = None
        self._has_moved_on = self.has_yielded = False

    @property
    def _steps(self) -> int:
        return sum(loop["steps"] for loop in self._loops)

    @property
    def is_skipping(self) -> bool:
        """The stock loops count their steps, so one that is done is still gone through, with no call to the model."""
        return self._loop < len(self._loops) and self._step < self._loops[self._loop]["steps"]

    def send(self, event: Event) -> None:
        if self.is_first_rank:
            self.channel.send(event)

    def denoise(self, timesteps: Iterable[Any]) -> Iterator[Any]:
        self._loop += 1
        self._enter("denoising")
        if "pause" in self._wishes():
            self._pause()
        check_request_cancellation()
        for self._step, timestep in enumerate(timesteps):
            began, is_skipping = time.monotonic(), self.is_skipping
            yield timestep
            if not is_skipping:
                self._after_step(time.monotonic() - began)
        # Only its sample is needed from here on, and not on the GPU.
        done = self._loops[self._loop]
        self._loops[self._loop] = done | {"sample": done["sample"].cpu(), "solver": {}}
        if self.channel.checkpoint_seconds and self._saved_steps:  # A render that has not saved yet is a short one.
            self._save()
        self._enter("decoding")

    def _enter(self, stage: str) -> None:
        """A later turn passes the earlier stages again, and names the one that it had reached."""
        self._furthest_stage = max(self._furthest_stage, self._loop * len(LOOP_STAGES) + LOOP_STAGES.index(stage))
        self.send(Event("stage", LOOP_STAGES[self._furthest_stage % len(LOOP_STAGES)]))

    def step(self, scheduler: Any, velocity: Any, timestep: Any, sample: Any, generator: Any, **options: Any) -> Any:
        """In place of the scheduler's."""
        if self.is_skipping:
            return (state.restore(self._loops[self._loop], sample.device, generator, scheduler),)
        result = type(scheduler).step(scheduler, velocity, timestep, sample, generator=generator, **options)
        self._loops[self._loop :] = [state.loop_after(self._step + 1, result[0], generator, scheduler)]
        self._predict = lambda: sample - float(scheduler.sigmas[self._step]) * velocity
        return result

    def encode(self, encoder: Callable[[], torch.Tensor]) -> torch.Tensor:
        return self._through_vae(encoder).clone()

    def keep_rolled_out(self, chunk: Any) -> None:
        """A later turn begins after this chunk."""
        self.rolled_out.append(chunk)
        self._vae_results, self._vae_result = [], -1

    def decode(self, latents: torch.Tensor) -> torch.Tensor:
        def decoder() -> torch.Tensor:
            self._decoded = (self._loop + share for share in _shares_before_chunks(self._vae, latents))
            video, self._decoded = self._decode(latents), None
            return video

        video = self._through_vae(decoder)
        self.send(Event("decoded", count=self._loop + 1))
        return video

    def before_vae_chunk(self, *_: object) -> None:
        if self._pass and is_inside_a_pass():
            self._pass.stand_still("chunk")
        else:
            self._between_chunks()

    def before_vae_layer(self, *_: object) -> None:
        """Ranks would have to agree at every layer, so with several, a call waits for the chunk."""
        if self._pass and is_inside_a_pass() and self._is_only_rank:
            if self._has_ever_yielded:  # Or the next call would wait for all that is queued on the GPU.
                current_omni_platform.synchronize()
            if self.channel.is_asked("yield"):
                self._pass.stand_still("layer")

    def release_vae(self) -> None:
        if self._pass:
            self._pass.abandon()
        self._pass, self._decoded, self._vae_results = None, None, []

    def _through_vae(self, work: Callable[[], torch.Tensor]) -> torch.Tensor:
        """A later turn gets the same result, or goes on from the layer where this one has yielded."""
        self._vae_result += 1
        if self._vae_result < len(self._vae_results):
            return self._vae_results[self._vae_result].to(self._vae.device)
        self._vae_results = [result.cpu() for result in self._vae_results]
        self._vae_results.append(work() if self._vae.is_distributed_enabled() else self._follow_pass(work))
        return self._vae_results[-1]

    def _follow_pass(self, work: Callable[[], torch.Tensor]) -> torch.Tensor:
        is_in_a_chunk, began = self._pass is not None, time.monotonic()
        self._pass = self._pass or VaePass(self._vae, work)
        while isinstance(reached := self._pass.go_on(), str):
            if reached == "chunk":
                current_omni_platform.synchronize()
                self._between_chunks()
                self._has_moved_on, is_in_a_chunk = self._has_moved_on or is_in_a_chunk, True
            else:
                self._has_moved_on |= time.monotonic() - began > SHORTEST_VAE_TURN_SECONDS
            if self._has_moved_on and "yield" in self._wishes():
                self._yield()
        self._pass = None
        return reached

    def _between_chunks(self) -> None:
        if self._decoded:
            self.send(Event("decoded", count=next(self._decoded, self._loop + 1)))
            # It is too late to pause, but the worker may be about to end.
            if self.channel.is_asked("pause") or self._is_time_to_save():
                self._save()
        if not self._vae.is_distributed_enabled():  # The ranks would have unequal numbers of tiles.
            check_request_cancellation()

    def wait_for_saving(self) -> None:
        wait([self._saving] if self._saving else [])

    def _after_step(self, seconds: float) -> None:
        self.send(Event("step", count=self._steps))
        wishes = self._wishes()
        if "pause" in wishes:
            self._pause()
        if self._is_time_to_save(next_step_seconds=seconds):
            self._save()
        if "preview" in wishes or self._steps in self.channel.preview_steps:
            self._preview()
        self._predict, self._has_moved_on = None, True
        if "yield" in wishes:
            self._yield()
        check_request_cancellation()

    def _is_time_to_save(self, next_step_seconds: float = 0) -> bool:
        return 0 < self.channel.checkpoint_seconds <= time.monotonic() + next_step_seconds - self._saved_at

    def _wishes(self) -> list[Wish]:
        """As the first rank sees them."""
        asked = torch.tensor([self.channel.is_asked(wish) for wish in get_args(Wish)], dtype=torch.int32, device="cpu")
        return [
            wish for wish, is_asked in zip(get_args(Wish), from_first_rank(asked).tolist(), strict=True) if is_asked
        ]

    def _pause(self) -> NoReturn:
        self._save()
        self.wait_for_saving()
        self._stop(Event("paused"))

    def _yield(self) -> NoReturn:
        self.has_yielded = self._has_ever_yielded = True
        self._stop(Event("yielded"))

    def _stop(self, event: Event) -> NoReturn:
        """The engine has no way for a request to end itself but to fail, so it waits for the worker to cancel it."""
        self.send(event)
        while True:
            check_request_cancellation()
            time.sleep(CANCEL_POLL_SECONDS)

    def _save(self) -> None:
        def write(loops: list[state.Loop], steps: int) -> None:
            try:
                state.write(loops, path := self.channel.file(f"state-{steps}"))
                self.send(Event("state", path.name, steps))
            except Exception as error:
                logger.warning("The render's state could not be saved: %s", error)

        if self.is_first_rank and self._steps > self._saved_steps:
            self._saved_steps, self._saved_at = self._steps, time.monotonic()
            self._saving = _saver.submit(write, list(self._loops), self._steps)

    def _preview(self) -> None:
        """The first frame, which the VAE can decode alone. If that was given, the middle one, which it cannot."""
        assert self._predict
        # Actions and sound are packed behind the video.
        latents = self._predict().flatten(1)[:, : self.video_shape[1:].numel()].reshape(self.video_shape)
        shown = latents.shape[2] // 2 if self.has_given_frames else 0
        frames = self._decode(latents[:, :, max(0, shown - 1) : shown + 1])
        if self.is_first_rank:  # A VAE that is split gives the others nothing.
            self.channel.ask("preview", is_wanted=False)
            pixels = ((frames[0, :, -1].float().nan_to_num().clamp(-1, 1) + 1) * 127.5).round().byte().permute(1, 2, 0)
            path = self.channel.file(f"preview-{self._steps}.npy")
            with suppress(OSError):
                np.save(path, pixels.cpu().numpy())
            self.send(Event("preview", path.name, self._steps))
