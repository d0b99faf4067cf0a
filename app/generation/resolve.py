"""Turns what a client sent into exactly what will be rendered. Each mode's own rules are in `modes/`."""

from typing import Any

from app.generation.admission import admit, choose_lora
from app.generation.modes.actions import Actions
from app.generation.modes.base import Mode, VideoMode
from app.generation.modes.continuation import Continuation, Edit, Extend
from app.generation.modes.transfer import Transfer
from app.planning.catalog import ServedGenerator
from app.schemas.generation import VideoBody
from app.schemas.options import ActionOptions, TransferOptions
from engines.generator.request import CONTROL_TYPES, GenerationRequest

CONTINUATIONS = {"create": Continuation, "edit": Edit, "extend": Extend}


def mode_for(body: VideoBody, route: str) -> type[VideoMode]:
    """Refuses the options of one mode beside those of another."""
    control = next(iter(body.controls), None)
    for options, is_selected, remedy in (
        (ActionOptions, body.action_mode, "an action_mode: policy, forward_dynamics or inverse_dynamics"),
        (TransferOptions, control, f"a control: {', '.join(CONTROL_TYPES)}"),
    ):
        if not is_selected and (stray := body.given(options.model_fields)):
            body.refuse(stray[0], f"it needs {remedy}. Add one.")
    if control and body.action_mode:
        body.refuse(control, "a render has either actions or controls. Remove one.")
    if (selector := "action_mode" if body.action_mode else control) is None:
        return CONTINUATIONS[route]
    if body.generate_sound:
        body.refuse("generate_sound", f"the model makes no sound together with {selector}. Remove one.")
    if route == "extend":
        body.refuse(selector, "an extension only continues its source. Remove it.")
    return Transfer if control else Actions


def resolve(mode: Mode[Any], generator: ServedGenerator, takes: int | None = None) -> GenerationRequest:
    request = mode.resolve()
    lora = mode.body.lora and choose_lora(mode.body.lora, generator)
    return admit(request.model_copy(update={"lora": lora}), generator, takes, mode.warnings)
