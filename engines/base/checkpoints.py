"""Reads a checkpoint's small files from a folder or the hub, before any weights are fetched."""

import errno
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import httpx
import huggingface_hub
from huggingface_hub import errors as hub_errors

from engines.base.errors import StartFailed

Config = dict[str, Any]
HUB_FAULTS = (OSError, httpx.HTTPError, hub_errors.HFValidationError)


class Checkpoint(Protocol):
    @property
    def source(self) -> str: ...

    def config(self, filename: str) -> Config | None:
        """The parsed JSON file, or None if the checkpoint exists and has no such file."""

    def weight_bytes(self, filename: str) -> int | None:
        """The size of a weights file, or of the shards that stand for it, if that can be told."""


class Unreachable(StartFailed):
    """The hub did not deliver a file."""


@dataclass(frozen=True)
class StoredCheckpoint:
    """A folder, or a model on the hub."""

    source: str
    revision: str | None = None
    token: str | None = field(default=None, repr=False)

    @cached_property
    def _commit(self) -> str | None:
        return commit_of(self.source, self.revision, self.token)

    def config(self, filename: str) -> Config | None:
        path = Path(self.source, filename) if Path(self.source).is_dir() else self._download(filename)
        if path is None or not path.is_file():
            return None
        try:
            config = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise StartFailed(f"Cannot read {filename} of {self.source}: {error}.") from error
        if not isinstance(config, dict):
            raise StartFailed(f"{filename} of {self.source} is not a JSON object.")
        return config

    def weight_bytes(self, filename: str) -> int | None:
        with suppress(Unreachable):
            index = self.config(f"{filename}.index.json") or {}
            if total := (index.get("metadata") or {}).get("total_size"):
                return int(total)
        is_folder = Path(self.source).is_dir()
        if folder := Path(self.source) if is_folder else cached_snapshot(self.source, self.revision):
            path = folder / filename
            size = sum(shard.stat().st_size for shard in path.parent.glob(f"{path.stem}*{path.suffix}"))
            if size or is_folder:
                return size or None
        with suppress(OSError, httpx.HTTPError):
            return huggingface_hub.hf_hub_download(
                self.source, filename, revision=self._commit, token=self.token, dry_run=True
            ).file_size
        return None

    def _download(self, filename: str) -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(self.source, filename, revision=self._commit, token=self.token))
        except hub_errors.RemoteEntryNotFoundError:
            return None
        except hub_errors.HFValidationError as error:
            raise StartFailed(explain(self.source, error)) from error
        except (OSError, httpx.HTTPError) as error:
            # The cache cannot say that a file does not exist. As for the engines, what it holds is the checkpoint.
            if (snapshot := cached_snapshot(self.source, self.revision)) and any(snapshot.rglob("*.safetensors")):
                return snapshot / filename
            raise Unreachable(explain(self.source, error)) from error


def commit_of(repository: str, revision: str | None, token: str | None) -> str | None:
    """To read by a branch's name would point the cache at its newest commit, whose weights may not be there."""
    with suppress(*HUB_FAULTS):
        timeout = huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
        return huggingface_hub.HfApi().model_info(repository, revision=revision, token=token, timeout=timeout).sha
    return revision


def cached_snapshot(repository: str, revision: str | None, cache_dir: str | None = None) -> Path | None:
    """The cache's folder for it, however much that holds."""
    with suppress(OSError, hub_errors.HFValidationError):
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision, cache_dir=cache_dir, local_files_only=True, allow_patterns=[]
            )
        )
    return None


def download(source: str, revision: str | None = None) -> str:
    """The folder that holds all of it."""
    return source if Path(source).is_dir() else huggingface_hub.snapshot_download(source, revision=revision)


def revision_of(source: str) -> str:
    """The hub's commit for a pipeline in its cache. For any other folder, a mark that changes with its files."""
    folder = Path(source)
    if not folder.is_dir():
        cached = huggingface_hub.try_to_load_from_cache(source, "transformer/config.json")
        return Path(cached).parents[1].name if isinstance(cached, str) else "unknown"
    if folder.resolve().parent.name == "snapshots":
        return folder.resolve().name
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".json", ".safetensors") and path.is_file())
    listing = [(str(path.relative_to(folder)), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return f"local-{hashlib.sha256(repr(listing).encode()).hexdigest()[:12]}"


def explain(model: str, error: Exception) -> str:
    if isinstance(error.__cause__, httpx.HTTPError | OSError) and isinstance(error, hub_errors.DryRunError):
        return explain(model, error.__cause__)
    if isinstance(error, hub_errors.HFValidationError):
        return f"{model} is not a folder, nor a hub id such as owner/name."
    how_to_log_in = (
        f"Accept its licence at https://huggingface.co/{model}, then set HF_TOKEN to a token from "
        "https://huggingface.co/settings/tokens or run `hf auth login`."
    )
    if isinstance(error, hub_errors.GatedRepoError):
        return f"{model} is a gated model. {how_to_log_in}"
    if isinstance(error, hub_errors.RepositoryNotFoundError):
        return (
            f"{model} is not a folder, and the hub has no such model. Check the name. "
            "For a private model, set HF_TOKEN or run `hf auth login`."
        )
    if _is_denial(error):
        return f"The hub denied access to {model}, which may be gated. {how_to_log_in}"
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS) and error.filename:
        return (
            f"{model} is not whole in the cache, and {error.filename} cannot be written. "
            "Give this user the folder with `chown`, or move the cache: `export HF_HOME=/a/folder/of/yours`."
        )
    remedy = f"Fetch it with `hf download {model}` where the hub can be reached"
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return f"{model} is not a folder or whole in the cache. {remedy}, or run `unset HF_HUB_OFFLINE`."
    cause = str(error).partition("\n")[0].rstrip(".")
    return f"{model} is not a folder or whole in the cache, and the hub did not deliver it: {cause}. {remedy}."


def _is_denial(error: BaseException | None) -> bool:
    # The hub client wraps a plain 403 in its "cannot connect" error.
    while error is not None:
        if isinstance(error, hub_errors.HfHubHTTPError):
            return error.response.status_code in (401, 403)
        error = error.__cause__
    return False
