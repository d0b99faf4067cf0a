"""What the engines would fetch from the hub as they load. Fetching it first lets us show its size and progress."""

import errno
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.file_download import repo_folder_name
from tqdm import tqdm

from engines.base.checkpoints import HUB_FAULTS, Checkpoint, Unreachable, cached_snapshot, commit_of, explain

INDEX = "model.safetensors.index.json"
# Matches .safetensors, .bin and .pt: a glob has no alternatives.
ANY_WEIGHTS = "*.[sbp][ait]*"
PIPELINE_PARTS = ("transformer", "vae", "scheduler", "text_tokenizer", "sound_tokenizer")


@dataclass(frozen=True)
class Files:
    """Of one repository."""

    repository: str
    patterns: tuple[str, ...]
    essential: tuple[str, ...]
    """A cache that has a match for each of these, and every shard, can be loaded without the hub."""
    revision: str | None = None
    token: str | None = field(default=None, repr=False)
    cache_dir: str | None = None
    usual_bytes: int = 0
    """Stands in for their size while the hub withholds it."""

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir or huggingface_hub.constants.HF_HUB_CACHE).expanduser()


@dataclass(frozen=True)
class Download:
    files: Files
    missing: dict[str, int]
    """The size of each file that is not in the cache."""

    @property
    def size(self) -> int:
        return sum(self.missing.values())


GUARDRAIL_FILES = (
    Files(
        "nvidia/Cosmos-1.0-Guardrail",
        ("blocklist/*", "face_blur_filter/Resnet50_Final.pth"),
        ("blocklist/*", "face_blur_filter/Resnet50_Final.pth"),
    ),
    Files(
        "Qwen/Qwen3Guard-Gen-0.6B",
        ("*.safetensors", "*.json", "*.txt", "*.jinja"),
        ("*.safetensors", "config.json"),
        usual_bytes=1_500_000_000,
    ),
)


def reasoner_patterns(checkpoint: Checkpoint) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The weights as vLLM picks them, and those that are essential. Its few small files are left to it."""
    if str((checkpoint.config("config.json") or {}).get("model_type")).startswith("cosmos3"):
        return ("[tv]*er/*.safetensors",), ("transformer/*.safetensors",)
    shards = tuple(sorted(set((checkpoint.config(INDEX) or {}).get("weight_map", {}).values())))
    # Weights in torch's own formats are left to vLLM too.
    return shards or ("*.safetensors",), shards or (ANY_WEIGHTS,)


def generator_patterns(checkpoint: Checkpoint) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """vLLM-Omni fetches a whole repository, unless that describes its parts one by one."""
    is_modular = checkpoint.config("modular_model_index.json") is not None
    patterns = ("*.json", *(f"{part}/*" for part in PIPELINE_PARTS)) if is_modular else ("*",)
    return patterns, ("transformer/*.safetensors", "vae/*.safetensors")


def gigabytes(size: float) -> str:
    """In the units that the hub shows."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def look_up(files: Files) -> Download:
    """Raises Unreachable if neither the hub nor the cache has them. The hub is asked about each file's access."""
    try:
        found = huggingface_hub.snapshot_download(
            files.repository,
            allow_patterns=list(files.patterns),
            dry_run=True,
            tqdm_class=_byte_counter(lambda _: None),
            **_options(replace(files, revision=commit_of(files.repository, files.revision, files.token))),
        )
        missing = {file.filename: file.file_size for file in found if file.will_download}
        if missing:
            # The cached listing of a gated repository says nothing about who may fetch from it.
            url = huggingface_hub.hf_hub_url(
                files.repository, max(missing, key=missing.__getitem__), revision=files.revision
            )
            huggingface_hub.get_hf_file_metadata(url, token=files.token)
            _require_writable(files)
        return Download(files, missing)
    except HUB_FAULTS as error:
        if _is_cached(files):
            return Download(files, {})
        raise Unreachable(explain(files.repository, error)) from error


def fetch(download: Download, on_bytes: Callable[[int], None]) -> None:
    """Blocks. File by file and in the caller's thread, since the hub's own pool would hold up Ctrl-C."""
    files = download.files
    try:
        for name in download.missing:
            huggingface_hub.hf_hub_download(
                files.repository, name, tqdm_class=_byte_counter(on_bytes), **_options(files)
            )
    except (*HUB_FAULTS, RuntimeError) as error:
        raise Unreachable(explain(files.repository, error)) from error


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))  # noqa: PTH110


def _require_writable(files: Files) -> None:
    folder = nearest_existing(files.cache / repo_folder_name(repo_id=files.repository, repo_type="model"))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))


def _options(files: Files) -> dict[str, Any]:
    return {"revision": files.revision, "token": files.token, "cache_dir": files.cache_dir}


def _is_cached(files: Files) -> bool:
    snapshot = cached_snapshot(files.repository, files.revision, files.cache_dir)
    if snapshot is None or not all(any(snapshot.glob(pattern)) for pattern in files.essential):
        return False
    folders = {snapshot / Path(pattern).parent for pattern in files.essential} - {snapshot}
    indexes = [index for folder in folders for index in folder.glob("*.safetensors.index.json")]
    return all(
        (index.parent / shard).exists()
        for index in indexes
        for shard in set(json.loads(index.read_bytes()).get("weight_map", {}).values())
    )


def _byte_counter(on_bytes: Callable[[int], None]) -> Any:
    """A progress bar that draws nothing."""

    class Counter(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})
            on_bytes(options.get("initial") or 0)

        def update(self, n: float | None = 1) -> None:
            on_bytes(int(n or 0))

        def update_transfer(self, *_: Any, **_options: Any) -> None:
            """Without these, a Xet download makes a second bar, and its bytes count twice."""

        set_transfer_postfix_str = set_postfix_str = update_transfer

    return Counter
