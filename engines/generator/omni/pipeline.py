"""The stock Cosmos3 pipeline, made to report its guardrails, and to hand each step and each use of its VAE to a Run.

The engine finds the class and the three functions by name, so they keep theirs. Its other hook,
`custom_pipeline_args`, silently turns off VAE tiling, quantisation and step caching.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from diffusers.models.autoencoders.autoencoder_kl_wan import WanResidualBlock
from numpy.typing import NDArray
from vllm_omni.diffusion.cancellation import check_request_cancellation
from vllm_omni.diffusion.models.cosmos3 import pipeline_cosmos3 as stock
from vllm_omni.errors import OmniClientError

from engines.base.control_tokens import Marker, added_tokens, drop_marks_in
from engines.base.errors import RenderFailed
from engines.generator.channel import CHANNEL, FRAMES, TEXT, Channel, Event
from engines.generator.guardrails import NoVerdict, SafetyChecker
from engines.generator.omni.caches import LatentCache, TextCache
from engines.generator.omni.plugin import ACTIONS_ONLY, MUST_TILE, ROBOT_STATE
from engines.generator.omni.rollout import roll_out
from engines.generator.omni.run import Run

get_cosmos3_ir_op_priority_func = stock.get_cosmos3_ir_op_priority_func

# The pipeline closes each prompt with these, after it has cut it.
CLOSING_TOKENS = 2
# The frames' guardrail moves its model to the GPU and back, so a preview and a result take turns.
_filtering = threading.Lock()


def get_cosmos3_pre_process_func(od_config: Any) -> Callable[[Any], Any]:
    # Not at the top, since it takes seconds and the ranks have no use for it.
    from vllm_omni.diffusion.models.cosmos3 import guardrails

    guardrails.CosmosSafetyChecker = _safety_checker
    pre_process = stock.get_cosmos3_pre_process_func(od_config)

    def guarded(request: Any) -> Any:
        sampling = request.sampling_params
        # A word list that has "dummy" would refuse the warm-up, and so stop the start.
        if CHANNEL in (sampling.extra_args or {}) and guardrails.is_guardrails_enabled(od_config, sampling):
            texts = {"prompt": request.prompt["prompt"], "system_prompt": sampling.extra_args.get("system_prompt")}
            try:
                _safety_checker().check({name: text for name, text in texts.items() if text})
            except RenderFailed as refusal:
                # No other error keeps its code on the way through the engine.
                raise OmniClientError(str(refusal), error_type=refusal.code) from refusal
            except NoVerdict as failure:
                _report(sampling, Event("unguarded", str(failure)))
            else:
                _report(sampling, Event("guarded", TEXT))
        return pre_process(request)

    return guarded


def get_cosmos3_post_process_func(od_config: Any) -> Callable[..., Any]:
    from vllm_omni.diffusion.models.cosmos3 import guardrails

    post_process = stock.get_cosmos3_post_process_func(od_config)

    def guarded(output: Any, sampling_params: Any) -> Any:
        if not guardrails.is_guardrails_enabled(od_config, sampling_params):
            return post_process(output, sampling_params=sampling_params)
        with _filtering:
            before = _safety_checker().videos_checked
            try:
                processed = post_process(output, sampling_params=sampling_params)
            except RenderFailed as refusal:
                raise OmniClientError(str(refusal), error_type=refusal.code) from refusal
            if _safety_checker().videos_checked > before:
                _report(sampling_params, Event("guarded", FRAMES))
        return processed

    return guarded


def guarded_frame(frame: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """Through the filter that a result passes. None if that refuses it, or is not in this process."""
    from vllm_omni.diffusion.models.cosmos3 import guardrails

    if not _safety_checker.cache_info().currsize:
        return None
    with _filtering, suppress(RenderFailed):
        before = _safety_checker().videos_checked
        checked = guardrails.check_video_safety(torch.from_numpy(frame).permute(2, 0, 1)[:, None] / 127.5 - 1)
        if _safety_checker().videos_checked > before:
            return np.asarray(((checked[:, 0] + 1) * 127.5).round().byte().permute(1, 2, 0))
    return None


@cache
def _safety_checker() -> SafetyChecker:
    return SafetyChecker(import_module("cosmos_guardrail").CosmosSafetyChecker())


def _report(sampling: Any, event: Event) -> None:
    """The warm-up has no channel."""
    if channel := (sampling.extra_args or {}).get(CHANNEL):
        Channel(**channel).send(event)


@cache
def _policy_scheduler() -> Any:
    """As NVIDIA's policy server makes it, whatever the checkpoint's own config says."""
    with torch.device("cpu"):
        return stock.FlowUniPCMultistepScheduler(num_train_timesteps=1000, shift=1.0, use_dynamic_shifting=False)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own |= before


class Cosmos3OmniDiffusersPipeline(stock.Cosmos3OmniDiffusersPipeline):
    supports_request_cancellation = True
    _run: Run | None = None
    _yielded: Run | None = None
    _options: dict[str, Any] = {}
    _caches_latents = True
    _text_cache, _latent_cache = TextCache(), LatentCache()

    def forward(self, req: Any) -> Any:
        sampling = req.sampling_params
        self._options = options = sampling.extra_args or {}
        self.vae.use_tiling = self.od_config.vae_use_tiling or bool(options.get(MUST_TILE))
        check_request_cancellation()
        with ExitStack() as hooks:
            if ROBOT_STATE in options:
                hooks.enter_context(_replaced(self, "scheduler", _policy_scheduler()))
            if CHANNEL in options:
                self._begin(Channel(**options[CHANNEL]), sampling, hooks)
            if self._run and options.get("rollout"):
                return roll_out(super().forward, req, self._run)
            output = super().forward(req)
        if ACTIONS_ONLY in options:
            del output.output["payload"]["video"]
        return output

    def _begin(self, channel: Channel, sampling: Any, hooks: ExitStack) -> None:
        run = self._yielded if channel.has_yielded else None
        is_call = ACTIONS_ONLY in self._options
        if self._yielded and not is_call:
            if not run:  # It was cancelled while a call had the engine.
                self._yielded.release_vae()
            self._yielded = None
        self._run = run = run or Run(channel, self.vae, super()._decode_latents)
        run.begin_turn()
        hooks.callback(self._end, run)
        hooks.enter_context(_replaced(self.scheduler, "step", partial(run.step, self.scheduler)))
        for half in (self.vae.encoder, self.vae.decoder):
            hooks.enter_context(half.register_forward_pre_hook(run.before_vae_chunk))
        for layer in () if is_call else self._vae_layers:
            hooks.enter_context(layer.register_forward_pre_hook(run.before_vae_layer))
        # Ranks that fetch their weights from each other must all run the text tower, or none.
        if not (self.od_config.parallel_config.use_hsdp or self.od_config.enable_distributed_layerwise_offload):
            cache, adapter = self._text_cache, sampling.lora_request
            cache.scope = channel.owner, adapter and (adapter.lora_name, sampling.lora_scale)
            hooks.enter_context(self.transformer.register_forward_pre_hook(cache.before_forward, with_kwargs=True))
            hooks.enter_context(self.transformer.register_forward_hook(cache.after_forward))

    def _end(self, run: Run) -> None:
        self._run, self._yielded = None, run if run.has_yielded else self._yielded
        if not run.has_yielded:
            run.release_vae()
        self.vae.clear_cache()  # A decode that was stopped leaves it full.
        run.wait_for_saving()

    @cached_property
    def _vae_layers(self) -> list[torch.nn.Module]:
        """The engine's fast decoder for CUDA does not call its convolutions as modules, but does call its blocks."""
        kinds = torch.nn.Conv2d, torch.nn.Conv3d, WanResidualBlock
        return [module for module in self.vae.modules() if isinstance(module, kinds)]

    def progress_bar(self, iterable: Iterable[Any], total: int | None = None) -> Iterable[Any]:
        return self._run.denoise(iterable) if self._run else iterable

    def predict_noise(self, **inputs: Any) -> Any:
        if self._run:
            self._run.video_shape = inputs["hidden_states"].shape
            self._run.has_given_frames = inputs.get("noisy_frame_mask") is not None
        if not (self._run and self._run.is_skipping):
            return super().predict_noise(**inputs)
        latents = (inputs.get(name) for name in ("hidden_states", "action_latents", "sound_latents"))
        zeros = tuple(torch.zeros_like(part) for part in latents if part is not None)
        return zeros if len(zeros) > 1 else zeros[0]

    def _encode_video_tensor(self, video_tensor: torch.Tensor, image_size: Any = None) -> torch.Tensor:
        encode = partial(super()._encode_video_tensor, video_tensor, image_size)
        if self._run is None or ACTIONS_ONLY in self._options:
            return encode()
        if not self._caches_latents:
            return self._run.encode(encode)
        scope = self._run.channel.owner, self.vae.use_tiling, self._latent_hw_from_image_size(image_size)
        return self._run.encode(lambda: self._latent_cache.encoded(scope, video_tensor, encode).to(self.device))

    def _encode_conditioning_image_latent(self, image_tensor: torch.Tensor) -> torch.Tensor:
        encode = partial(super()._encode_conditioning_image_latent, image_tensor)
        return self._run.encode(encode) if self._run and ACTIONS_ONLY not in self._options else encode()

    def _prepare_transfer_latents(self, *args: Any, **kwargs: Any) -> Any:
        """Each rank has decoded these frames for itself, so one might find them in its cache and another not."""
        with _replaced(self, "_caches_latents", False):
            return super()._prepare_transfer_latents(*args, **kwargs)

    def _prepare_action_latents(self, **inputs: Any) -> Any:
        if ROBOT_STATE in self._options:
            rows = torch.zeros(inputs["action_chunk_size"], inputs["raw_action_dim"], dtype=torch.float32, device="cpu")
            rows[0] = rows.new_tensor(self._options[ROBOT_STATE][0])
            inputs |= {"clean_action": rows, "condition_indexes": [0]}
        return super()._prepare_action_latents(**inputs)

    def _prepare_latents_i2v(self, image: torch.Tensor, height: int, width: int, *others: Any) -> Any:
        if ROBOT_STATE not in self._options:
            return super()._prepare_latents_i2v(image, height, width, *others)
        sizes = [height, width, *self._options[ROBOT_STATE][1:]]
        latents, mask, clean = self._prepare_latents_action_video(
            image.unsqueeze(2), "policy", height, width, *others, image_size=sizes
        )
        return latents, mask, clean[:, :, :1]

    def _decode_latents(self, latents: torch.Tensor) -> torch.Tensor:
        if ACTIONS_ONLY in self._options:
            return latents
        return self._run.decode(latents) if self._run else super()._decode_latents(latents)

    def combine_multi_branch_cfg_noise(self, predictions: Any, true_cfg_scale: Any, cfg_normalize: bool = False) -> Any:
        if isinstance(true_cfg_scale, dict) and true_cfg_scale.get("branch_mode") == "control_and_text":
            # Text guidance is applied on top, and would multiply what the control adds. NVIDIA's framework adds
            # (control - 1) * (with the control - without it) at any text guidance. That is above 1 in this mode.
            control, text = true_cfg_scale["control_guidance"], true_cfg_scale["guidance_scale"]
            true_cfg_scale = true_cfg_scale | {"control_guidance": 1 + (control - 1) / text}
        return super().combine_multi_branch_cfg_noise(predictions, true_cfg_scale, cfg_normalize)

    def _format_and_tokenize_prompts(self, *args: Any, **kwargs: Any) -> Any:
        self._prompt_names = iter(("prompt", "negative_prompt"))
        return super()._format_and_tokenize_prompts(*args, **kwargs)

    @cached_property
    def _marker(self) -> Marker:
        drop_marks_in(self.tokenizer)
        return Marker(added_tokens(self.tokenizer))

    def _tokenize_prompt(
        self, text: str, max_sequence_length: int, use_system_prompt: bool = False, system_prompt: str | None = None
    ) -> Any:
        name, marked = next(self._prompt_names, "prompt"), self._marker.marked
        system = {"use_system_prompt": use_system_prompt, "system_prompt": system_prompt and marked(system_prompt)}
        tokenize = partial(super()._tokenize_prompt, marked(text), **system)
        ids, mask = tokenize(max_sequence_length)
        if ids.shape[1] - CLOSING_TOKENS == max_sequence_length:
            whole = tokenize(sys.maxsize)[0].shape[1] - CLOSING_TOKENS
            if whole > max_sequence_length and self._run:
                cut = f"{name} was truncated from {whole} tokens to max_sequence_length ({max_sequence_length})."
                self._run.send(Event("warning", cut))
        return ids, mask

    def _set_timesteps(self, *args: Any, **kwargs: Any) -> None:
        super()._set_timesteps(*args, **kwargs)
        # When the first two timesteps round to the same integer (113 steps or more at flow shift 10), the
        # scheduler takes the first step for the second and runs off the end of its schedule.
        self.scheduler.set_begin_index(0)
