"""The operator's vision options: vLLM's own arguments, then the vision config, then the settings."""

from collections.abc import Mapping
from typing import Any

from app.config.documents import read_table
from app.config.settings import ReasonerOptions, as_settings_error
from app.schemas.vision import FrameOptions, MediaIoOptions, ProcessorOptions, checked, selection_of
from engines.base.validation import validate
from engines.reasoner.family import Family
from engines.reasoner.fitting.selection import FrameSelection

# vLLM's processor needs these too, to size its profile run.
PIXEL_OPTIONS = ("min_pixels", "max_pixels", "size")


def operator_sampling(options: ReasonerOptions, from_engine: FrameSelection) -> FrameSelection:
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


def take_over_selection(arguments: Mapping[str, Any], family: Family) -> tuple[FrameSelection, dict[str, Any]]:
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
