"""Checks what a request asks of a refinement: a better prompt, or the best of several takes."""

from typing import Any

from app.core.errors import ApiError
from app.generation.options import parse_prompt
from app.planning.catalog import Catalog
from app.schemas.generation import LoopFields
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest
from storage.records import Refinement

Json = dict[str, Any]


def choose_loop(body: LoopFields, catalog: Catalog, inherited: Json | None = None) -> Refinement | None:
    """Needs no media, so that a refusal is quick."""
    given = body.model_dump(include=set(LoopFields.model_fields), exclude_none=True)
    asked = (inherited or {}) | given
    if not asked.get("best_of"):
        for name in ("min_score", "criteria"):
            if name in given:
                raise InvalidInput(name, "it needs best_of, which says how many takes to judge. Add that.")
        asked |= dict.fromkeys(("best_of", "min_score", "criteria"))
    if not (wanted := [name for name in ("enhance_prompt", "best_of") if asked.get(name)]):
        if body.reasoner:
            raise InvalidInput("reasoner", "it has no effect without enhance_prompt or best_of. Add one, or remove it.")
        return None
    if not (served := catalog.names_of("reasoner")):
        reason = "it needs a reasoner, and this server has none. Start it with --reasoner or --reasoner-url."
        raise InvalidInput(wanted[0], reason, "reasoner_required")
    try:
        name = catalog.resolve(
            body.reasoner or (asked["reasoner"] if asked.get("reasoner") in served else None), "reasoner"
        )
    except ApiError as error:
        raise InvalidInput("reasoner", f"use one of: {', '.join(served)}.", "model_not_found") from error
    return Refinement.model_validate(asked | {"reasoner": name})


def fit_loop(loop: Refinement | None, request: GenerationRequest, warnings: list[str]) -> Refinement | None:
    """Holds it against the resolved request."""
    if loop is None:
        return None
    if loop.best_of and loop.best_of < request.n:
        raise InvalidInput("best_of", f"it should be at least n, which is {request.n}.")
    if request.seed + (loop.best_of or 1) > 2**63:
        raise InvalidInput("seed", "the takes use seed to seed + best_of - 1, which must be below 2^63. Lower it.")
    if not loop.enhance_prompt:
        return loop
    if "action_mode" in request.extra_params:
        raise InvalidInput("enhance_prompt", "an action mode takes a plain instruction, and no scene. Remove it.")
    if not (request.prompt.strip() or request.has_reference or request.videos):
        raise InvalidInput("prompt", "it is blank, so enhance_prompt has nothing to go on.")
    if isinstance(parse_prompt(request.prompt), dict):
        warnings.append("enhance_prompt has no effect on a prompt that is a JSON object already.")
        return loop.model_copy(update={"enhance_prompt": False}) if loop.best_of else None
    return loop
