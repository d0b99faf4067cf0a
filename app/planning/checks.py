"""Refuses what this machine or its engines cannot do, before any weights are fetched."""

import logging
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from app.deployment import Deployment
from app.settings import GeneratorEntry, ReasonerEntry, Settings, SettingsError
from engines.arguments import Arguments
from engines.errors import BadArgument, StartFailed
from engines.hardware import Hardware

logger = logging.getLogger(__name__)

ArgumentCheck = Callable[[str, Sequence[Arguments], Collection[str]], None]
CHECKERS = {"reasoner": "engines.reasoner.vllm_arguments", "generator": "engines.generator.omni_arguments"}


def check_hardware(settings: Settings, hardware: Hardware) -> None:
    named: dict[str, Sequence[ReasonerEntry | GeneratorEntry] | None] = {
        "generator": settings.named_generators(),
        "reasoner": settings.named_reasoners(),
    }
    defaulted = [role for role, entries in named.items() if entries is None]
    if "generator" in defaulted and settings.generator_replicas == 0:
        raise SettingsError("With --generator-replicas 0, name the model that the workers render with in --generator.")
    if defaulted and not hardware.gpus:
        raise StartFailed(
            "No NVIDIA GPU was found, and the default models need one. Use --demo (or `make demo`) to try the "
            f"server on this CPU, or pass a small model or `none` to --{' and --'.join(defaulted)}."
        )
    if not defaulted and all(entry.is_remote for entries in named.values() for entry in entries or ()):
        return
    hardware.require_engines()
    if hardware.gpus and hardware.build == "cpu":
        mismatch = "This machine has a GPU, but the CPU build of vLLM is installed. Use the `cuda` extra."
        if defaulted:
            raise StartFailed(mismatch)
        logger.warning(mismatch)


def check_arguments(deployment: Deployment, check: ArgumentCheck) -> None:
    """Each engine is asked in a process of its own, and only if the operator has given it arguments."""
    reasoners = [plan.model for plan in deployment.reasoners]
    given: dict[str, list[Arguments]] = {
        "reasoner": [model.arguments for model in reasoners if model.entry.args or model.entry.chat_template],
        "generator": [
            plan.model.entry.args for plan in deployment.generators if plan.model.entry.args and plan.fit.workers
        ],
    }
    with ThreadPoolExecutor() as pool:
        checks = {
            role: pool.submit(check, CHECKERS[role], sets, list(Settings.model_fields) if role == "reasoner" else [])
            for role, sets in given.items()
            if sets
        }
    for role, verdict in checks.items():
        try:
            verdict.result()
        except BadArgument as error:
            is_unknown = role == "reasoner" and "is not one of" in str(error) and deployment.generators
            hint = " A flag for the generator begins with --generator-." if is_unknown else ""
            raise SettingsError(f"Bad argument for the {role}: {error}{hint}") from error
