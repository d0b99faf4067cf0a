"""What an operator can set. Each setting is declared once, for its flag, its variable and its key in the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field

from app.schemas.fields import Count, LowerCase, Numeric, Positive, Priority, Seconds, Size, Steps
from app.schemas.vision import Pixels
from engines.base.arguments import ContextLength, merged
from engines.base.errors import BadMedia, InvalidInput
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
    """A mistake in a flag, a variable or a file that they name."""


@contextmanager
def as_settings_error(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (InvalidInput, BadMedia) as error:
        raise SettingsError(f"{prefix}{error}") from error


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


def _one_address(host: str) -> str:
    if host in ("0.0.0.0", "::"):
        raise ValueError("gateways connect to this very address, so name one of the host's own.")
    return host


def _bucket(url: str) -> str:
    if not re.match(r"(s3|gs|az)://[^/@:]+(/|$)", url):
        raise ValueError("should be s3://BUCKET/PREFIX, or the same with gs:// or az://, and hold no credentials.")
    return url


OnOrOff = BeforeValidator(_on_or_off)
Words = BeforeValidator(_split_words)
Text = Annotated[str, BeforeValidator(_not_blank), AfterValidator(str.strip)]
ModelName = Annotated[Text, AfterValidator(lambda model: "none" if model.lower() == "none" else model)]
Location = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(lambda path: path.expanduser().absolute())]
Switch = Annotated[Literal["on", "off"], LowerCase, OnOrOff]
Devices = Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(_devices), AfterValidator(_distinct)]
WebUrl = Annotated[Text, AfterValidator(_web_url)]
Origin = Annotated[Text, AfterValidator(_origin)]
PublicUrl = Annotated[WebUrl, AfterValidator(lambda url: url.removesuffix("/v1"))]
RootPath = Annotated[Text, AfterValidator(lambda path: f"/{path.strip('/')}".rstrip("/").removesuffix("/v1"))]
DatabaseUrl = Annotated[Text, AfterValidator(_postgresql)]
BucketUrl = Annotated[Text, AfterValidator(_bucket)]
Duration = Annotated[Seconds, Field(gt=0)]
Retention = Annotated[Duration, BeforeValidator(_with_a_clear_unit)]
Fraction = Annotated[float, Field(gt=0, le=1), Numeric]
Hosts = Annotated[list[str], BeforeValidator(_split_commas)]
Urls = Annotated[list[WebUrl], BeforeValidator(_split_commas)]
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]
Port = Annotated[int, Field(ge=0, le=65535), Numeric]
CallHost = Annotated[Text, AfterValidator(_one_address)]
Replicas = Annotated[int, Field(ge=0, le=64), Numeric]
Bytes = Annotated[int, Field(ge=1), Numeric]


def flag(default: Any, metavar: str, text: str, *names: str, **options: Any) -> Any:
    """A setting that --help lists. `names` replace the flag that has the setting's own name."""
    return Field(default, description=text, json_schema_extra={"metavar": metavar, "names": [*names]}, **options)


class ReasonerOptions(StrictModel):
    gpu_memory_utilization: Fraction | None = flag(None, "0..1", "Its share of a GPU's total memory.")
    max_model_len: Annotated[ContextLength, Numeric] | None = flag(None, "N", "Its context, in tokens.")
    max_num_seqs: Count | None = flag(None, "N", "How many requests it answers at once.")
    chat_template: Location | None = flag(None, "FILE", "A Jinja template in place of the model's.")
    fps: Positive | None = flag(None, "N", "Frames taken per second of a video. Default: 4.")
    max_frames: Count | None = None
    max_pixels: Count | None = None
    vision_total_pixels: Pixels | None = flag(
        None, "N", "The most pixels in an image or video, where a pair of frames counts once."
    )
    vision_config: Location | None = flag(None, "FILE", "Vision options as YAML, as Cosmos-Reason1 has them.")


class GeneratorOptions(StrictModel):
    guardrails: Annotated[Guardrails, LowerCase, OnOrOff] = flag("on", "on|required|off", "NVIDIA's safety checks.")
    loras: Pairs = flag({}, "NAME=MODEL", "An adapter that requests may name.", "--lora")
    robots_only: bool = flag(False, "", "Take only robots' calls, so that none waits for a render.")
    default_video_size: Size = None
    default_image_size: Size = None
    default_num_frames: Count | None = None
    default_steps: Steps | None = None
    max_render_pixels: Pixels | None = flag(None, "N", "The most width x height x frames in a job. Default: what fits.")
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


class CommonSettings(StrictModel):
    demo: bool = flag(
        False, "", "Default to small models that run on a CPU. The generator renders noise.", "--demo/--no-demo"
    )
    memory_check: Switch = flag("on", "on|off", "Refuse what the memory plan says cannot fit.")
    verbose: bool = flag(False, "", "Show the engines' own output and every request.", "--verbose", "-v")


class ReasonerSettings(ReasonerOptions):
    reasoner: ModelName | None = flag(
        None, "MODEL", "Hub id, folder or 'none'. Default: the largest Cosmos-Reason2 that fits."
    )
    reasoners: list[ReasonerEntry] | None = None
    reasoner_devices: Devices = flag((), "0,1", "Its GPUs, counted from 0.")
    reasoner_args: dict[str, Any] = {}


class GeneratorSettings(GeneratorOptions):
    generator: ModelName | None = flag(
        None, "MODEL", "Hub id, folder or 'none'. Default: the largest Cosmos3 that fits, if any."
    )
    generators: list[GeneratorEntry] | None = None
    generator_devices: Devices = flag((), "0,1", "Its GPUs, counted from 0.")
    generator_replicas: Replicas | None = flag(
        None, "N", "How many workers render at once. Default: one for each spare GPU. 0 leaves it to other hosts."
    )
    generator_args: dict[str, Any] = {}


class StorageSettings(StrictModel):
    data_dir: Location = flag(
        ..., "DIR", "Where jobs, files and scratch files go.", default_factory=lambda: user_data_path("cosmos-gateway")
    )
    database_url: DatabaseUrl | None = flag(
        None, "URL", "Keep jobs in PostgreSQL, which several gateways and workers can share.", repr=False
    )
    storage_url: BucketUrl | None = flag(
        None, "URL", "Keep files in a bucket: s3://, gs:// or az://. Its usual variables say how."
    )
    drain_seconds: Seconds = flag(20, "N", "How long running renders get to pause or finish after SIGTERM.")
    checkpoint_seconds: Seconds = flag(30, "N", "How often a render saves its state. 0 saves it only on a pause.")
    render_timeout_seconds: Duration = flag(1800, "N", "Fail a render that makes no progress for this long.")
    worker_timeout_seconds: Duration = 15
    call_host: CallHost | None = flag(
        None, "HOST", "In a cluster: this host's address, at which gateways send robots' calls."
    )
    call_port: Port = flag(0, "N", "The first worker's port for them. The others count up. Default: free ones.")


class ServerSettings(StrictModel):
    host: Text = flag("127.0.0.1", "HOST", "Address to listen on.")
    port: Port = flag(8000, "N", "Port to listen on, or 0 for a free one.")
    public_url: PublicUrl | None = flag(None, "URL", "Where clients reach the server, for the URLs that it returns.")
    root_path: RootPath | None = flag(None, "/PATH", "The path under which a proxy offers it.")
    aliases: Pairs = flag({}, "NAME=MODEL", "Another name for a served model.", "--alias")
    reasoner_urls: Urls = flag([], "URL", "A vLLM server that runs the reasoner.", "--reasoner-url")
    reasoner_api_key: Text | None = flag(None, "KEY", "The key of those servers.", repr=False)
    retention: Retention | None = flag(
        None, "7d", "Delete videos and analyses this long after they end. Default: never."
    )
    response_retention: Retention = flag(86400, "1d", "Keep a stored response this long after its last follow-up.")
    enhance_detail: Fraction = 1
    heartbeat_seconds: Positive = 10
    stream_flush_seconds: Annotated[Seconds, Field(le=1)] = 0

    api_keys: Annotated[list[Text], Words] = flag([], "KEY", "A key that clients must send.", "--api-key", repr=False)
    api_key_file: Location | None = flag(None, "FILE", "Keys, one a line.")
    allow_unauthenticated: bool = flag(False, "", "Listen beyond loopback with no key.")
    allowed_origins: Annotated[list[Origin], Words] = flag([], "ORIGIN", "A site whose pages may use the API.")
    allowed_media_hosts: Hosts = flag([], "HOST", "A private host that media URLs may name.", "--allowed-media-host")
    allowed_local_media_path: Location | None = flag(None, "DIR", "A folder that file:// URLs may read from.")
    url_seconds: Duration = 24 * 3600
    webhook_secret: Text | None = Field(None, repr=False)

    max_priority: Priority = flag("high", "low|normal|high", "For each key that has none of its own.")
    max_queued_jobs: Count = flag(10_000, "N", "For each key.")
    max_concurrent_chats: Count = flag(1024, "N", "For each key.")
    max_concurrent_calls: Count = 256
    max_cameras: Annotated[int, Field(ge=0), Numeric] = 32
    windows_at_once: Annotated[Count, Field(le=256)] = flag(4, "N", "Windows of analyses under way, for each engine.")
    max_request_bytes: Bytes = 512 * 2**20
    max_file_bytes: Bytes = 32 * 2**30
    max_json_depth: Annotated[int, Field(ge=8, le=200), Numeric] = 100
    max_media_parts: Count = 10_000
    max_media_pixels: Annotated[Count, Field(le=MAX_PIXELS)] = MAX_PIXELS
    max_media_seconds: Duration = 7 * 24 * 3600
    fetch_seconds: Duration = 120
    frame_cache_bytes: Annotated[int, Field(ge=0), Numeric] = 512 * 2**20


class Settings(ServerSettings, StorageSettings, GeneratorSettings, ReasonerSettings, CommonSettings):
    @cached_property
    def prefix(self) -> str:
        """The path under which a proxy offers the server."""
        return urlsplit(self.public_url or "").path if self.root_path is None else self.root_path

    def named_reasoners(self) -> list[ReasonerEntry] | None:
        """None leaves the choice to the memory plan."""
        return self._named(self.reasoners, self.reasoner, ReasonerEntry)

    def named_generators(self) -> list[GeneratorEntry] | None:
        return self._named(self.generators, self.generator, GeneratorEntry)

    def named_models(self) -> list[ReasonerEntry | GeneratorEntry]:
        return [*(self.named_reasoners() or ()), *(self.named_generators() or ())]

    def defaulted_roles(self) -> list[str]:
        """Those for which no model is named."""
        named = {"generator": self.named_generators(), "reasoner": self.named_reasoners()}
        return [role for role, entries in named.items() if entries is None]

    def _named(self, entries: list[AnyEntry] | None, model: str | None, kind: type[AnyEntry]) -> list[AnyEntry] | None:
        if entries is None and model is not None:
            entries = [] if model == "none" else [kind(model=model)]
        return None if entries is None else [self.completed(entry) for entry in entries]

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
