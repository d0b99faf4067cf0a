"""What an operator can set."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field

from app.schemas.fields import Count, LowerCase, Numeric, Positive, Seconds, Size, Steps
from app.schemas.vision import Pixels
from engines.base.arguments import ContextLength, merged
from engines.base.validation import StrictModel
from engines.generator.interface import Guardrails
from engines.media.source import MAX_PIXELS

DEFAULT_MAX_RENDER_PIXELS = 1_000_000_000
SECRET_SETTINGS = ("api_keys", "webhook_secret", "reasoner_api_key", "database_url", "storage_url", "reasoner_urls")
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
    "enhance_detail": 0.25,
}


class SettingsError(Exception):
    pass


def _split_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _split_words(value: Any) -> Any:
    """Also takes a JSON list, as vLLM's flag does."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return re.findall(r'[^\s,"]+', re.sub(r'\[\s*"|"\s*\]', "", text))


def _pairs(value: Any) -> Any:
    items = _split_commas(value)
    if not isinstance(items, list):
        return items
    pairs = [str(item).partition("=") for item in items]
    if not all(name.strip() and target.strip() for name, _, target in pairs):
        raise ValueError("write each as NAME=MODEL.")
    return {name.strip(): target.strip() for name, _, target in pairs}


def _devices(value: Any) -> Any:
    items = _split_commas(value)
    return [str(item).lower().removeprefix("cuda:") for item in (items if isinstance(items, list) else [items])]


def _distinct(devices: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(devices)) < len(devices):
        raise ValueError("names a GPU twice. For several workers on one GPU, set the replicas.")
    return devices


def _on_or_off(value: Any) -> Any:
    spellings = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}
    return spellings.get(str(value).lower(), value)


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("should not be empty. Give it a value, or leave it out.")
    return value


def _none_in_any_case(model: str) -> str:
    return "none" if model.lower() == "none" else model


def _web_url(url: str) -> str:
    if not re.fullmatch(r"(?i)https?://[^/?#\s]+(/[^?#\s]*)?", url):
        raise ValueError("should be a URL such as https://example.com, with no query.")
    return url.rstrip("/")


def _origin(origin: str) -> str:
    if origin != "*" and (urlsplit(_web_url(origin)).path or "*" in origin):
        raise ValueError("should be an origin such as https://example.com:8443, with no path, or just *.")
    return re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin.lower().rstrip("/"))


def _with_a_clear_unit(value: Any) -> Any:
    """A mistake here deletes videos."""
    if not re.fullmatch(r"([\d.]+ ?(d|h|min|s) ?)+", str(value).strip().lower()):
        raise ValueError("give it a unit: d, h, min or s, as in 7d.")
    return value


def _postgresql(url: str) -> str:
    """The URL is not repeated in the error, since it may hold a password."""
    host = r"([^/:@,]*|\[[^/@,]*\])(:\d+)?"
    if not re.fullmatch(rf"postgres(ql)?(\+psycopg2?)?://([^@/]*@)?{host}(,{host})*(/[^@]*)?", url):
        raise ValueError(
            "should be like postgresql://user:password@host:5432/name, with any @ or / in the password percent-encoded."
        )
    return url


def _bucket(url: str) -> str:
    if not re.match(r"(s3|gs|az)://[^/@:]+(/|$)", url):
        raise ValueError("should be s3://BUCKET/PREFIX, or the same with gs:// or az://, and hold no credentials.")
    return url


Text = Annotated[str, BeforeValidator(_not_blank), AfterValidator(str.strip)]
ModelName = Annotated[Text, AfterValidator(_none_in_any_case)]
Location = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(lambda path: path.expanduser().absolute())]
Switch = Annotated[Literal["on", "off"], LowerCase, BeforeValidator(_on_or_off)]
Devices = Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(_devices), AfterValidator(_distinct)]
WebUrl = Annotated[Text, AfterValidator(_web_url)]
Origin = Annotated[Text, AfterValidator(_origin)]
Duration = Annotated[Seconds, Field(gt=0)]
Urls = Annotated[list[WebUrl], BeforeValidator(_split_commas)]
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]
Replicas = Annotated[int, Field(ge=0, le=64), Numeric]
Bytes = Annotated[int, Field(ge=1), Numeric]


class ReasonerOptions(StrictModel):
    max_model_len: Annotated[ContextLength, Numeric] | None = None
    gpu_memory_utilization: Annotated[float, Field(gt=0, le=1), Numeric] | None = None
    max_num_seqs: Count | None = None
    chat_template: Location | None = None
    fps: Positive | None = None
    max_frames: Count | None = None
    max_pixels: Count | None = None
    vision_total_pixels: Pixels | None = None
    vision_config: Location | None = None


class GeneratorOptions(StrictModel):
    guardrails: Annotated[Guardrails, LowerCase, BeforeValidator(_on_or_off)] = "on"
    loras: Pairs = {}
    default_video_size: Size = None
    default_image_size: Size = None
    default_num_frames: Count | None = None
    default_steps: Steps | None = None
    max_render_pixels: Pixels | None = None
    max_render_work: Pixels = 200 * DEFAULT_MAX_RENDER_PIXELS


class Entry(StrictModel):
    model: Text
    name: Text | None = None
    devices: Devices = ()
    args: dict[str, Any] = {}

    @property
    def served_name(self) -> str:
        return self.name or self.model


class ReasonerEntry(Entry, ReasonerOptions):
    urls: Urls = []

    @property
    def is_remote(self) -> bool:
        return bool(self.urls)


class GeneratorEntry(Entry, GeneratorOptions):
    replicas: Replicas | None = None

    @property
    def is_remote(self) -> bool:
        return self.replicas == 0


AnyEntry = TypeVar("AnyEntry", ReasonerEntry, GeneratorEntry)


class Settings(ReasonerOptions, GeneratorOptions):
    demo: bool = False
    verbose: bool = False
    host: Text = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), Numeric] = 8000
    data_dir: Location = Field(default_factory=lambda: user_data_path("cosmos-gateway"))
    aliases: Pairs = {}
    memory_check: Switch = "on"
    enhance_detail: Annotated[float, Field(gt=0, le=1), Numeric] = 1

    reasoner: ModelName | None = None
    reasoners: list[ReasonerEntry] | None = None
    reasoner_urls: Urls = []
    reasoner_api_key: Text | None = Field(None, repr=False)
    reasoner_devices: Devices = ()
    reasoner_args: dict[str, Any] = {}

    generator: ModelName | None = None
    generators: list[GeneratorEntry] | None = None
    generator_devices: Devices = ()
    generator_replicas: Replicas | None = None
    generator_args: dict[str, Any] = {}

    allowed_media_hosts: Annotated[list[str], BeforeValidator(_split_commas)] = []
    allowed_local_media_path: Location | None = None
    max_request_bytes: Bytes = 512 * 2**20
    max_file_bytes: Bytes = 32 * 2**30
    max_json_depth: Annotated[int, Field(ge=8, le=200), Numeric] = 100
    max_media_parts: Count = 10_000
    max_media_pixels: Annotated[Count, Field(le=MAX_PIXELS)] = MAX_PIXELS
    max_media_seconds: Duration = 7 * 24 * 3600
    max_queued_jobs: Count = 10_000
    max_concurrent_chats: Count = 1024
    fetch_seconds: Duration = 120
    frame_cache_bytes: Annotated[int, Field(ge=0), Numeric] = 512 * 2**20

    api_keys: Annotated[list[Text], BeforeValidator(_split_words)] = Field([], repr=False)
    api_key_file: Location | None = None
    allow_unauthenticated: bool = False
    allowed_origins: Annotated[list[Origin], BeforeValidator(_split_words)] = []
    public_url: Annotated[WebUrl, AfterValidator(lambda url: url.removesuffix("/v1"))] | None = None
    root_path: (
        Annotated[Text, AfterValidator(lambda path: f"/{path.strip('/')}".rstrip("/").removesuffix("/v1"))] | None
    ) = None
    url_seconds: Duration = 24 * 3600

    database_url: Annotated[Text, AfterValidator(_postgresql)] | None = Field(None, repr=False)
    storage_url: Annotated[Text, AfterValidator(_bucket)] | None = None
    retention: Annotated[Duration, BeforeValidator(_with_a_clear_unit)] | None = None
    drain_seconds: Seconds = 20
    render_timeout_seconds: Duration = 1800
    worker_timeout_seconds: Duration = 15
    webhook_secret: Text | None = Field(None, repr=False)
    heartbeat_seconds: Positive = 10
    stream_flush_seconds: Annotated[Seconds, Field(le=1)] = 0

    @property
    def prefix(self) -> str:
        """The path under which a proxy offers the server."""
        return urlsplit(self.public_url or "").path if self.root_path is None else self.root_path

    def named_reasoners(self) -> list[ReasonerEntry] | None:
        """None leaves the choice to the memory plan."""
        listed = _listed(self.reasoners, self.reasoner, ReasonerEntry)
        return None if listed is None else [self.completed(entry) for entry in listed]

    def named_generators(self) -> list[GeneratorEntry] | None:
        listed = _listed(self.generators, self.generator, GeneratorEntry)
        return None if listed is None else [self.completed(entry) for entry in listed]

    def completed(self, entry: AnyEntry) -> AnyEntry:
        """With the top-level settings in place of those that it leaves out."""
        role = "reasoner" if isinstance(entry, ReasonerEntry) else "generator"
        defaults = {
            name: getattr(self, top_level_name(role, name))
            for name in type(entry).model_fields.keys() - entry.model_fields_set - {"name"}
        }
        return entry.model_copy(update=defaults | {"args": merged(getattr(self, f"{role}_args"), entry.args)})


def top_level_name(role: str, name: str) -> str:
    """Of an entry's setting."""
    return f"{role}_{name}" if name in ("devices", "replicas", "args", "urls") else name


def _listed(entries: list[AnyEntry] | None, model: str | None, kind: type[AnyEntry]) -> list[AnyEntry] | None:
    if entries is not None or model is None:
        return entries
    return [] if model == "none" else [kind(model=model)]
