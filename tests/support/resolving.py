"""Resolves requests whose references are only described."""

from dataclasses import replace

import numpy as np

from app.config.settings import DEMO_GENERATOR, Settings
from app.generation.references import Reference
from app.generation.resolve import mode_for, resolve
from app.planning.deployment import plan_deployment
from app.schemas.generation import VideoBody
from engines.base.validation import validate
from engines.generator.profile import STANDARD
from engines.generator.request import REFERENCE
from engines.media.items import MediaItem


def generator(profile=STANDARD, **settings):
    settings = Settings(reasoner="none", generator=DEMO_GENERATOR, **{"guardrails": "off"} | settings)
    return replace(plan_deployment(settings, ()).generators[0], profile=profile)


def image(size=(832, 480)):
    return Reference("input_reference", b"", MediaItem("image", size, np.zeros(1), 0, read=None))


def video_input(count=121, size=(1280, 720), fps=30, param="input_reference"):
    return Reference(param, b"", MediaItem("video", size, np.arange(count) / fps, count / fps, read=None))


def resolve_video(plan, reference=None, controls=None, purpose="create", **fields):
    """The request, and its warnings as one text."""
    body = validate(VideoBody, {"prompt": "a"} | dict.fromkeys(controls or (), True) | fields).merged()
    references, warnings = ({REFERENCE: reference} if reference else {}) | (controls or {}), []
    request = resolve(mode_for(body, purpose)(body, plan.profile, warnings, None, references), plan)
    return request, " ".join(warnings)


def video(reference=None, *, profile=STANDARD, settings=None, **fields):
    return resolve_video(generator(profile, **settings or {}), reference, **fields)
