"""What the plan asks of the engines before any weights are fetched: their verdict on arguments, and a remote model."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from app.config.settings import ReasonerEntry, Settings, SettingsError
from app.planning.deployment import Deployment
from engines.base.arguments import Arguments, check_in_subprocess
from engines.base.errors import BadArgument, EngineLost, StartFailed
from engines.base.hardware import Hardware
from engines.reasoner.remote import Server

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
    ours = {"reasoner": list(Settings.model_fields), "generator": []}  # Offered too for a misspelt name.
    with ThreadPoolExecutor() as pool:
        checks = {role: pool.submit(check, CHECKERS[role], sets, ours[role]) for role, sets in given.items() if sets}
    for role, verdict in checks.items():
        try:
            verdict.result()
        except BadArgument as error:
            is_unknown = role == "reasoner" and "is not one of" in str(error) and deployment.generators
            hint = " A flag for the generator begins with --generator-." if is_unknown else ""
            raise SettingsError(f"Bad argument for the {role}: {error}{hint}") from error


def with_remote_model(settings: Settings) -> Settings:
    """Asks the servers behind --reasoner-url what they serve, unless a model is named."""
    if settings.reasoner_urls and settings.reasoner == "none":
        raise SettingsError("--reasoner-url has no effect with --reasoner none. Remove one.")
    if not settings.reasoner_urls or settings.named_reasoners() is not None:
        return settings
    for url in settings.reasoner_urls:
        with suppress(EngineLost):
            served = Server(url, settings.reasoner_api_key).served()
            entry = ReasonerEntry(model=served.get("root") or served["id"], name=served["id"])
            return settings.model_copy(update={"reasoners": [entry]})
    raise StartFailed("No --reasoner-url answers as vLLM does. Start one first, or name its model with --reasoner.")
