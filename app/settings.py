"""Settings from flags, then COSMOS_GATEWAY_* variables, then a TOML file, then defaults."""

import codecs
import logging
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field

from app.schemas.fields import Count, LowerCase, Numeric, Positive, Size, Steps
from engines.errors import InvalidInput
from engines.validation import StrictModel, suggest, validate

logger = logging.getLogger(__name__)

ENV_PREFIX = "COSMOS_GATEWAY_"
DEFAULT_FILE = Path("cosmos-gateway.toml")

DEFAULT_REASONER = "nvidia/Cosmos-Reason2-2B"
DEFAULT_GENERATOR = "nvidia/Cosmos3-Nano"
DEMO_GENERATOR = "cosmos3-demo-noise"
DEMO_DEFAULTS = {
    "reasoner": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "generator": DEMO_GENERATOR,
    "guardrails": "off",
    "max_frames": 8,
    "max_pixels": 512 * 512,
    "default_video_size": "256x144",
    "default_image_size": "256x256",
    "default_num_frames": 25,
    "default_steps": 4,
}


class SettingsError(Exception):
    pass


def _split_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _pairs(value: Any) -> Any:
    items = _split_commas(value)
    if not isinstance(items, list):
        return items
    pairs = [str(item).partition("=") for item in items]
    if not all(name.strip() and target.strip() for name, _, target in pairs):
        raise ValueError("write each alias as NAME=MODEL.")
    return {name.strip(): target.strip() for name, _, target in pairs}


def _on_or_off(value: Any) -> Any:
    spellings = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}
    return spellings.get(str(value).lower(), value)


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("should not be empty. Give it a value, or leave it out.")
    return value


def _none_in_any_case(model: str) -> str:
    return "none" if model.lower() == "none" else model


Text = Annotated[str, BeforeValidator(_not_blank), AfterValidator(str.strip)]
ModelName = Annotated[Text, AfterValidator(_none_in_any_case)]
Folder = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(lambda path: path.expanduser().absolute())]


class Settings(StrictModel):
    demo: bool = False
    host: Text = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), Numeric] = 8000
    data_dir: Folder = Field(default_factory=lambda: user_data_path("cosmos-gateway"))

    reasoner: ModelName = DEFAULT_REASONER
    generator: ModelName = DEFAULT_GENERATOR
    aliases: Annotated[dict[str, str], BeforeValidator(_pairs)] = {}

    max_model_len: Count | None = None
    gpu_memory_utilization: Annotated[float, Field(gt=0, le=1), Numeric] | None = None
    fps: Positive = 4.0
    max_frames: Count | None = None
    max_pixels: Count | None = None

    guardrails: Annotated[Literal["on", "off"], LowerCase, BeforeValidator(_on_or_off)] = "on"
    default_video_size: Size = None
    default_image_size: Size = None
    default_num_frames: Count | None = None
    default_steps: Steps | None = None

    allowed_media_hosts: Annotated[list[str], BeforeValidator(_split_commas)] = []
    allowed_local_media_path: Folder | None = None
    max_request_bytes: Annotated[int, Field(ge=1), Numeric] = 512 * 2**20
    max_render_pixels: Annotated[int, Field(ge=1), Numeric] = 1_000_000_000


def load_settings(flags: Mapping[str, Any], environ: Mapping[str, str], file: Path | None = None) -> Settings:
    """`flags` holds None for what was not given."""
    if file is None and environ.get(f"{ENV_PREFIX}CONFIG"):
        file = Path(environ[f"{ENV_PREFIX}CONFIG"])
    if file is None and DEFAULT_FILE.exists():
        file = DEFAULT_FILE
    layers = {
        f"in {file}": _read_file(file.expanduser()) if file else {},
        f"from a {ENV_PREFIX}* variable": _read_environment(environ),
        "on the command line": {name: value for name, value in flags.items() if value is not None},
    }
    given = {name: value for layer in layers.values() for name, value in layer.items()}
    try:
        settings = validate(Settings, given)
        return validate(Settings, DEMO_DEFAULTS | given) if settings.demo else settings
    except InvalidInput as error:
        name = (error.param or "").partition(".")[0].partition("[")[0]
        origin = next((origin for origin in reversed(layers) if name in layers[origin]), "")
        raise SettingsError(f"Bad setting {origin}: {error}") from error


def _read_environment(environ: Mapping[str, str]) -> dict[str, str]:
    names = {ENV_PREFIX + name.upper(): name for name in Settings.model_fields}
    for variable in environ.keys() - names.keys() - {f"{ENV_PREFIX}CONFIG"}:
        # Not an error: Kubernetes sets such variables for a service of our name.
        if variable.startswith(ENV_PREFIX):
            remedy = suggest(variable.removeprefix(ENV_PREFIX), Settings.model_fields)
            logger.warning("%s is not a setting. %s", variable, remedy)
    return {name: environ[variable] for variable, name in names.items() if environ.get(variable)}


def _read_file(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        table = tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from error
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in values:
            raise SettingsError(f"{path} sets {name} twice. Remove one.")
        values[name] = value
    return values
