"""Has each engine check the operator's arguments, before any weights are fetched."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from app.config.settings import Settings, SettingsError
from app.planning.deployment import Deployment
from engines.base.arguments import Arguments, check_in_subprocess
from engines.base.errors import BadArgument
from engines.base.hardware import Hardware

ArgumentCheck = Callable[[str, Sequence[Arguments], Collection[str]], None]
CHECKERS = {"reasoner": "engines.reasoner.vllm.arguments", "generator": "engines.generator.omni.arguments"}


@dataclass(frozen=True)
class Probes:
    """How the plan asks the machine and the engines."""

    detect_hardware: Callable[[], Hardware] = Hardware.detect
    check_arguments: ArgumentCheck = check_in_subprocess


def check_arguments(deployment: Deployment, check: ArgumentCheck) -> None:
    """Each engine is asked in a process of its own, and only if the operator has given it arguments."""
    reasoners = [plan.model for plan in deployment.reasoners]
    generators = [plan.model.entry for plan in deployment.generators if plan.fit.workers]
    given: dict[str, list[Arguments]] = {
        "reasoner": [model.arguments for model in reasoners if model.entry.args or model.entry.chat_template],
        "generator": [entry.args for entry in generators if entry.args],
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
