"""What a model's entry in the settings and its checkpoint's config say about it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from app.config.documents import read_table, read_text
from app.config.loading import NAMED_ARGUMENTS
from app.config.settings import (
    DEMO_GENERATOR,
    Entry,
    GeneratorEntry,
    ReasonerEntry,
    ReasonerOptions,
    SettingsError,
    as_settings_error,
)
from app.schemas.vision import FrameOptions, MediaIoOptions, ProcessorOptions, checked, selection_of
from engines.base.arguments import spell
from engines.base.checkpoints import Checkpoint, Config, StoredCheckpoint
from engines.base.errors import StartFailed
from engines.base.validation import validate
from engines.generator.engine_args import GeneratorArgs
from engines.generator.grid import FRAME_STEP
from engines.generator.profile import STANDARD, Defaults, Profile, read_profile
from engines.generator.request import Shape
from engines.memory.footprints import GeneratorFootprint, ReasonerFootprint, generator_footprint
from engines.memory.generator import GeneratorDemand
from engines.memory.published import PUBLISHED, PublishedCheckpoint
from engines.memory.reasoner import ReasonerArgs, ReasonerDemand
from engines.reasoner.family import Family, family_of, text_config
from engines.reasoner.fitting.selection import FrameSelection

logger = logging.getLogger(__name__)

# The demo's generator does not exist until its worker has built it.
DEMO_FOOTPRINT = GeneratorFootprint(transformer=2**26, other_weights=2**26, hidden=64, intermediate=128, kv_heads=2)
# vLLM's processor needs these too, to size its profile run.
PIXEL_OPTIONS = ("min_pixels", "max_pixels", "size")


def located(source: str) -> str:
    """A folder's absolute path, or else the hub id."""
    folder = Path(source).expanduser()
    return str(folder.absolute()) if folder.is_dir() else source


def stored_checkpoint(entry: Entry) -> StoredCheckpoint:
    token = entry.args.get("hf_token")
    return StoredCheckpoint(
        located(entry.model),
        revision=str(entry.args["revision"]) if "revision" in entry.args else None,
        token=token if isinstance(token, str) else None,
    )


def reasoner_arguments(entry: ReasonerEntry) -> dict[str, Any]:
    """All that the operator has set."""
    arguments = entry.args | entry.model_dump(include=set(NAMED_ARGUMENTS), exclude_none=True)
    if entry.chat_template:
        arguments["chat_template"] = template = read_text(entry.chat_template)
        if "{" not in template:
            raise SettingsError(f"{entry.chat_template} is not a Jinja chat template.")
    return arguments


class ReasonerModel:
    def __init__(self, entry: ReasonerEntry, checkpoint: Checkpoint) -> None:
        self.entry = entry
        self.checkpoint = checkpoint
        config = checkpoint.config("config.json")
        if config is None:
            raise StartFailed(
                f"{checkpoint.source} cannot be the reasoner: it has no config.json. "
                "Pass a vision-language checkpoint to --reasoner, or `none`."
            )
        self._config: Config = config
        self.family = family_of(config)
        self.context: int | None = text_config(config).get("max_position_embeddings")
        from_engine, self.arguments = _take_over_selection(reasoner_arguments(entry), self.family)
        self.sampling = operator_sampling(entry, from_engine)
        with as_settings_error(f"Bad argument for {entry.served_name}: "):
            ReasonerArgs.of(self.arguments)

    @property
    def vision_tokens(self) -> int | None:
        """As the operator set it. No image or video can be longer than the context."""
        if self.sampling.total_pixels is None:
            return None
        context = self.entry.max_model_len if isinstance(self.entry.max_model_len, int) else self.context
        return max(1, min(self.sampling.total_pixels // self.family.token_side**2, context or 2**31))

    @cached_property
    def demand(self) -> ReasonerDemand:
        footprint = ReasonerFootprint(self.checkpoint, self._config)
        return ReasonerDemand(self.entry.served_name, footprint, self.arguments, self.vision_tokens, self.entry.devices)


class GeneratorModel:
    def __init__(self, entry: GeneratorEntry, checkpoint: Checkpoint) -> None:
        self.entry = entry
        self.checkpoint = checkpoint
        self.is_demo = entry.model == DEMO_GENERATOR
        with as_settings_error(f"Bad argument for {entry.served_name}: "):
            GeneratorArgs.of(entry.args)

    @cached_property
    def loras(self) -> dict[str, str]:
        adapters = {name: StoredCheckpoint(located(source)) for name, source in self.entry.loras.items()}
        for name, adapter in adapters.items():
            if adapter.config("adapter_config.json") is None:
                remedy = "Name a PEFT adapter's folder or hub id."
                raise StartFailed(f"The LoRA {name} has no adapter_config.json. {remedy}")
        return {name: adapter.source for name, adapter in adapters.items()}

    @cached_property
    def profile(self) -> Profile:
        """With the operator's defaults in place of the model's."""
        entry, profile = self.entry, STANDARD if self.is_demo else read_profile(self.checkpoint)

        def override(defaults: Defaults, size: tuple[int, int] | None) -> Defaults:
            steps = entry.default_steps or defaults.num_inference_steps
            return replace(defaults, size=size or defaults.size, num_inference_steps=steps)

        return replace(
            profile,
            video=override(profile.video, entry.default_video_size),
            image=override(profile.image, entry.default_image_size),
            image_to_video=profile.image_to_video and override(profile.image_to_video, entry.default_video_size),
            num_frames=entry.default_num_frames or profile.num_frames,
            action_frames=entry.default_num_frames or profile.action_frames,
            has_own_size=entry.default_video_size is not None,
            action_steps=entry.default_steps or profile.action_steps,
        )

    @cached_property
    def demand(self) -> GeneratorDemand:
        entry = self.entry
        footprint = DEMO_FOOTPRINT if self.is_demo else generator_footprint(self.checkpoint)
        renders, guarded = planned_renders(self.profile, entry.max_render_pixels), entry.guardrails != "off"
        return GeneratorDemand(
            entry.served_name, footprint, renders, guarded, entry.args, entry.devices, entry.replicas
        )


def planned_renders(profile: Profile, max_pixels: int | None = None) -> tuple[Shape, ...]:
    """The video and the image that must fit."""
    width, height = profile.video.size
    # One step more than the default length takes in NVIDIA's usual 193 frames.
    frames = max(1, max_pixels // (width * height)) if max_pixels else profile.num_frames + FRAME_STEP
    return Shape(width, height, frames), Shape(*profile.image.size, 1)


def open_reasoner(entry: ReasonerEntry, open_checkpoint: Callable[[Entry], Checkpoint]) -> ReasonerModel:
    """A remote model's files need not be here."""
    if not entry.is_remote:
        return ReasonerModel(entry, open_checkpoint(entry))
    unusable = [*(reasoner_arguments(entry).keys() - {"max_model_len"}), *["reasoner_devices"] * bool(entry.devices)]
    if unusable:
        raise SettingsError(f"{spell(unusable[0])} has no effect with --reasoner-url. Pass it to vLLM instead.")
    try:
        return ReasonerModel(entry, open_checkpoint(entry))
    except StartFailed as error:
        if entry.model not in PUBLISHED:
            logger.warning(
                "Videos will go as images. To avoid it, pass --reasoner a folder with its config.json. %s", error
            )
        unknown = PublishedCheckpoint(entry.model, {"config.json": {}})
        return ReasonerModel(entry, PUBLISHED.get(entry.model, unknown))


def operator_sampling(options: ReasonerOptions, from_engine: FrameSelection) -> FrameSelection:
    """vLLM's own arguments, then the vision config, then the settings."""
    named = FrameSelection(
        fps=options.fps,
        max_frames=options.max_frames,
        max_pixels=options.max_pixels,
        total_pixels=options.vision_total_pixels,
    )
    path = options.vision_config
    with as_settings_error(f"Bad option in {path}: "):
        from_file = selection_of([validate(FrameOptions, read_table(path))]) if path else FrameSelection()
    together = f"{path} and the settings on top of it" if path else "the settings"
    with as_settings_error(f"The vision options of {together} disagree: "):
        return checked(from_engine.overridden_by(from_file).overridden_by(named))


def _take_over_selection(arguments: Mapping[str, Any], family: Family) -> tuple[FrameSelection, dict[str, Any]]:
    """vLLM never samples a video here, so its options for that become ours. Also gives the arguments that remain."""
    remaining = dict(arguments)
    processor = remaining.get("mm_processor_kwargs")
    ours = {}
    if isinstance(processor, dict):
        # To any other processor the pixel options mean what it says they do.
        taken = ProcessorOptions.model_fields.keys() - (set() if family.takes_video else PIXEL_OPTIONS)
        ours = {name: value for name, value in processor.items() if name in taken}
        kept = {name: value for name, value in processor.items() if name not in ours or name in PIXEL_OPTIONS}
        remaining["mm_processor_kwargs"] = kept
    with as_settings_error("Bad value in media_io_kwargs or mm_processor_kwargs: "):
        io = validate(MediaIoOptions, remaining.pop("media_io_kwargs", {}))
        return selection_of([validate(ProcessorOptions, ours), io.video]), remaining
