"""Resolves requests whose references are only described."""

from dataclasses import replace

import numpy as np

from app.config.settings import DEMO_GENERATOR, Settings
from app.generation.draft import Reference
from app.generation.options import merged_options
from app.generation.resolve import Materials, resolve_video
from app.planning.deployment import plan_deployment
from app.schemas.generation import VideoBody
from engines.base.validation import validate
from engines.generator.profile import STANDARD
from engines.media.items import MediaItem


def generator(profile=STANDARD, **settings):
    settings = Settings(reasoner="none", generator=DEMO_GENERATOR, **{"guardrails": "off"} | settings)
    return replace(plan_deployment(settings, ()).generators[0], profile=profile)


def image(size=(832, 480)):
    return Reference("input_reference", b"", MediaItem("image", size, np.zeros(1), 0, read=None))


def video_input(count=121, size=(1280, 720), fps=30, param="input_reference"):
    return Reference(param, b"", MediaItem("video", size, np.arange(count) / fps, count / fps, read=None))


def video(reference=None, *, controls=None, purpose="create", profile=STANDARD, settings=None, **fields):
    """The request, and its warnings as one text."""
    body = validate(VideoBody, {"prompt": "a"} | fields).with_video_params()
    options = {name: {} for name in controls or ()} | merged_options(body)
    materials = Materials(options, reference, controls or {}, purpose)
    resolved = resolve_video(body, materials, generator(profile, **settings or {}))
    return resolved.request, " ".join(resolved.warnings)
