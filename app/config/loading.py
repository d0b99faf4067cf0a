"""Settings from flags, then COSMOS_GATEWAY_* variables, then a TOML file, then defaults."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from app.config.documents import in_snake_case, read_toml
from app.config.settings import DEMO_DEFAULTS, SECRET_SETTINGS, ReasonerEntry, Settings, SettingsError, top_level_name
from engines.base.arguments import merged
from engines.base.errors import InvalidInput
from engines.base.processes import SERVICE_LINK
from engines.base.validation import suggest, validate

logger = logging.getLogger(__name__)

ENV_PREFIX = "COSMOS_GATEWAY_"
DEFAULT_FILE = Path("cosmos-gateway.toml")
# Kubernetes sets these for each service whose name begins as ours does.
SERVICE_VARIABLE = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP|SCTP)")
DEMO_CEILINGS = ("max_frames", "max_pixels")
ROLES = ("reasoner", "generator")
# vLLM's arguments that are settings in their own right.
NAMED_ARGUMENTS = ("max_model_len", "gpu_memory_utilization", "max_num_seqs", "chat_template")
WHERE_ARGUMENTS_GO = " An engine's own arguments go in [reasoner_args], [generator_args] or a listed model's `args`."

Layer = dict[str, Any]


def load_settings(flags: Mapping[str, Any], environ: Mapping[str, str], file: Path | None = None) -> Settings:
    """`flags` holds None for what was not given."""
    if file is None and environ.get(f"{ENV_PREFIX}CONFIG"):
        file = Path(environ[f"{ENV_PREFIX}CONFIG"])
    if file is None and DEFAULT_FILE.exists():
        file = DEFAULT_FILE
    # The engine would obey these unseen by the plan and the jobs.
    cache = environ.get("DIFFUSION_CACHE_BACKEND") or environ.get("DIFFUSION_CACHE_ADAPTER")
    layers: dict[str, Layer] = {
        "from one of vLLM-Omni's variables": {"generator_args": {"cache_backend": cache.lower()}} if cache else {},
        f"in {file}": read_toml(file.expanduser()) if file else {},
        f"from a {ENV_PREFIX}* variable": _read_environment(environ),
        "on the command line": {name: value for name, value in flags.items() if value is not None},
    }
    given: Layer = {}
    for origin, layer in layers.items():
        layers[origin] = _normalised(layer, origin)
        given = _stacked(given, layers[origin])
    try:
        settings = validate(Settings, given)
        return _with_demo_defaults(settings, given) if settings.demo else settings
    except InvalidInput as error:
        name = (error.param or "").partition(".")[0].partition("[")[0]
        origin = next((origin for origin in reversed(layers) if name in layers[origin]), "")
        hint = WHERE_ARGUMENTS_GO if error.code == "unknown_parameter" else ""
        cause = re.sub(r", but got .*", ".", str(error)) if name in SECRET_SETTINGS else error
        raise SettingsError(f"Bad setting {origin}: {cause}{hint}") from error


def _with_demo_defaults(settings: Settings, given: Layer) -> Settings:
    """The ceilings keep the demo's own reasoner quick on a CPU, and apply to no other."""
    unset = [*DEMO_CEILINGS, "reasoner"] if settings.reasoner_urls else DEMO_CEILINGS
    settings = validate(Settings, DEMO_DEFAULTS | dict.fromkeys(unset) | given)

    def unset_ceilings(entry: ReasonerEntry) -> Layer:
        entry = settings.completed(entry)
        is_the_demo = entry.model == DEMO_DEFAULTS["reasoner"] and not entry.vision_config
        return {name: DEMO_DEFAULTS[name] for name in DEMO_CEILINGS if is_the_demo and getattr(entry, name) is None}

    if settings.reasoners is not None:
        listed = [entry.model_copy(update=unset_ceilings(entry)) for entry in settings.reasoners]
        return settings.model_copy(update={"reasoners": listed})
    return settings.model_copy(update=unset_ceilings(ReasonerEntry(model=settings.reasoner or "none")))


def _read_environment(environ: Mapping[str, str]) -> dict[str, str]:
    singular = {"API_KEY": "api_keys", "REASONER_URL": "reasoner_urls"}
    spellings = singular | {name.upper(): name for name in Settings.model_fields}
    names = {ENV_PREFIX + spelling: name for spelling, name in spellings.items()}
    for variable in environ.keys() - names.keys() - {f"{ENV_PREFIX}CONFIG"}:
        if variable.startswith(ENV_PREFIX) and not (
            SERVICE_VARIABLE.search(variable) or SERVICE_LINK.match(environ[variable])
        ):
            remedy = suggest(variable.removeprefix(ENV_PREFIX), Settings.model_fields)
            logger.warning("%s is not a setting. %s", variable, remedy)
    values: dict[str, str] = {}
    for variable, name in names.items():
        if (value := environ.get(variable)) and not (name == "port" and SERVICE_LINK.match(value)):
            values[name] = f"{values[name]},{value}" if name in values else value
    return values


def _normalised(layer: Layer, origin: str) -> Layer:
    """With one spelling for each thing, so that a later layer can override it."""
    layer = dict(layer)
    for role in ROLES:
        plural = f"{role}s"
        if isinstance(layer.get(role), dict | list) and plural not in layer:
            layer[plural] = layer.pop(role)
        if role in layer and plural in layer:
            raise SettingsError(f"Both {role} and {plural} are set {origin}. Remove one.")
        _normalise_arguments(layer, f"{role}_args", role, origin)
        entries = _from_json(layer.get(plural), plural, origin)
        if isinstance(entries, dict | list):
            listed = entries if isinstance(entries, list) else [entries]
            tables = [entry if isinstance(entry, dict) else {"model": entry} for entry in listed]
            layer[plural] = [in_snake_case(table, f"one of the {plural} {origin}") for table in tables]
            for entry in layer[plural]:
                _normalise_arguments(entry, "args", role, origin)
    return layer


def _normalise_arguments(table: Layer, key: str, role: str, origin: str) -> None:
    given = _from_json(table.get(key), key, origin)
    if not isinstance(given, dict):
        return
    table[key] = {}
    for name, value in in_snake_case(given, f"{key} {origin}").items():
        if isinstance(value, str) and value.lower() in ("true", "false"):
            value = value.lower() == "true"
        elif isinstance(value, str) and value.lstrip().startswith("{") and name != "chat_template":
            value = _from_json(value, name, origin)
        if name.startswith("no_") and isinstance(value, bool):
            name, value = name.removeprefix("no_"), not value
        home = table if role == "reasoner" and name in NAMED_ARGUMENTS else table[key]
        if str(home.setdefault(name, value)) != str(value):
            raise SettingsError(f"{name} is set twice {origin}. Remove one.")


def _from_json(value: Any, name: str, origin: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise SettingsError(f"Bad setting {origin}: {name} is not valid JSON ({error}).") from error


def _stacked(lower: Layer, upper: Layer) -> Layer:
    result = lower | upper
    if "api_keys" in lower and "api_keys" in upper:
        listed = [keys if isinstance(keys, list) else [keys] for keys in (upper["api_keys"], lower["api_keys"])]
        result["api_keys"] = [*listed[0], *listed[1]]
    for role in ROLES:
        plural, arguments = f"{role}s", f"{role}_args"
        if isinstance(lower.get(arguments), dict) and isinstance(upper.get(arguments), dict):
            result[arguments] = merged(lower[arguments], upper[arguments])
        if plural in upper or not isinstance(lower.get(plural), list):
            continue
        entries = lower[plural]
        if role in upper:
            # Naming a listed model serves that one alone, as it is listed.
            entries = [entry for entry in entries if upper[role] == entry.get("name", entry.get("model"))]
        if entries or role not in upper:
            result[plural] = [_overridden(entry, role, upper) for entry in entries]
        else:
            del result[plural]
    return result


def _overridden(entry: Layer, role: str, upper: Layer) -> Layer:
    """Without the settings that a later layer has, so that it takes those."""
    kept = {name: value for name, value in entry.items() if top_level_name(role, name) not in upper}
    if isinstance(entry.get("args"), dict) and isinstance(upper.get(f"{role}_args"), dict):
        kept["args"] = merged(entry["args"], upper[f"{role}_args"])
    return kept
