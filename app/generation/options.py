"""Joins the spellings of the pipeline's options, and finds those that will have no effect."""

import json
from collections.abc import Iterator
from typing import Any

from app.schemas.generation import GenerationBody, OtherModelsKnobs, VideoBody
from app.schemas.options import PromptOptions, UnusedOptions, VideoOptions
from engines.base.errors import InvalidInput
from engines.base.validation import agreed
from engines.generator.request import GenerationRequest

Options = dict[str, Any]
SYNONYMS = {"image_size": "resolution", "sound_gen": "generate_sound", "audio_duration": "sound_duration"}
NEUTRAL = (None, False, "auto", "false", "False", "0")


def merged_options(body: GenerationBody) -> Options:
    options: Options = {}
    names = set((VideoOptions if isinstance(body, VideoBody) else PromptOptions).model_fields)
    for prefix, given in (("extra_params.", body.extra_params), ("extra_params.", body.extra_args), ("", body)):
        for spelling, value in (
            given.model_dump(mode="json", include=names, exclude_none=True) if given else {}
        ).items():
            name = SYNONYMS.get(spelling, spelling)
            options[name] = agreed(prefix + spelling, options.get(name), value)
    return options


def param_of(body: GenerationBody, name: str) -> str:
    """An option as the client wrote it, or where it would go."""
    return name if getattr(body, name, None) is not None else f"extra_params.{name}"


def drop_unused(body: GenerationBody, options: Options) -> list[str]:
    """With a warning for each."""
    unused = [name for name in UnusedOptions.model_fields if options.pop(name, None) is not None]
    unused += [name for name in OtherModelsKnobs.model_fields if getattr(body, name) not in NEUTRAL]
    return [f"{name} has no effect on this model." for name in unused]


def prompt_warnings(request: GenerationRequest) -> Iterator[str]:
    given, effective = request.extra_params, request.effective_options
    if request.guidance_scale < 1:
        yield "guidance_scale below 1 renders the same as 1, which is no guidance."
    for name, value in (
        ("negative_prompt", request.negative_prompt),
        ("guidance_interval", given.get("guidance_interval")),
    ):
        if value and request.guidance_scale <= 1:
            yield f"{name} has no effect unless guidance_scale is above 1."
    if "system_prompt" in given and not given["use_system_prompt"]:
        yield "system_prompt has no effect while use_system_prompt is false."
    if request.modality == "image" and given.get("use_duration_template"):
        yield "use_duration_template has no effect on an image."
    templates = ("use_resolution_template", "use_duration_template")
    if "negative_metadata_mode" in given and not any(effective[name] for name in templates):
        yield "negative_metadata_mode has no effect unless one of the templates is on."
    if isinstance(parse_prompt(request.prompt), dict) and (asked := [name for name in templates if given.get(name)]):
        yield f"With a JSON prompt, {' and '.join(asked)} act on negative_prompt only."


def parse_prompt(prompt: str) -> object:
    """The prompt as JSON, or None for plain text. Refuses one that the engine could not parse."""
    try:
        return json.loads(prompt)
    except ValueError:
        return None
    except RecursionError as error:
        raise InvalidInput("prompt", "it is JSON that is nested too deeply. Flatten it.") from error
