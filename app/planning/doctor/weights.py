"""Whether each model's weights can be had, and whether the disk holds what is still to be downloaded."""

import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from app.config.settings import DEMO_GENERATOR, GeneratorEntry, ReasonerEntry
from app.planning.doctor.findings import Finding, blocker, ok
from app.planning.models import located, stored_checkpoint
from engines.base import downloads
from engines.base.checkpoints import StoredCheckpoint
from engines.base.downloads import GUARDRAIL_FILES, Download, Files, gigabytes, look_up, nearest_existing
from engines.base.errors import StartFailed
from engines.memory.published import PUBLISHED

# Either extra, unpacked and with its bytecode.
ENGINE_BYTES = 10 * 10**9


class Weights:
    """Of one served model, with its adapters and guardrails."""

    def __init__(self, entry: ReasonerEntry | GeneratorEntry) -> None:
        self.findings: list[Finding] = []
        self.downloads: list[Download] = []
        self.to_store: dict[Files, int] = {}
        for topic, files, remedy in _sources(entry):
            try:
                download = look_up(files)
            except StartFailed as error:
                self.findings.append(blocker(topic, f"{error}{remedy}"))
                self.to_store[files] = files.usual_bytes
            else:
                state = f"has {gigabytes(download.size)} to download" if download.missing else "is in the cache"
                self.findings.append(ok(topic, f"{files.repository} {state}."))
                self.downloads.append(download)
                self.to_store[files] = download.size


def check_disk(models: list[Weights], *, installs_engines: bool) -> Iterator[Finding]:
    """A repository that several models use is stored once, and folders on one file system add up."""
    largest: dict[tuple[Path, str], int] = {}
    for files, size in (item for model in models for item in model.to_store.items()):
        place = (files.cache, files.repository)
        largest[place] = max(size, largest.get(place, 0))
    if installs_engines:
        largest[Path(sys.prefix), "engines"] = ENGINE_BYTES
    by_device: dict[int, Counter[Path]] = defaultdict(Counter)
    for (folder, _), size in largest.items():
        by_device[nearest_existing(folder).stat().st_dev][folder] += size
    for sizes in by_device.values():
        needed, free = sum(sizes.values()), shutil.disk_usage(nearest_existing(next(iter(sizes)))).free
        places = " and ".join(f"{gigabytes(size)} in {folder}" for folder, size in sizes.items() if size)
        if needed > free:
            remedy = "Free some, as `hf cache prune` does, or move the cache: `export HF_HOME=/a/larger/disk`."
            text = f"It has yet to download {places}, and that disk has {gigabytes(free)} free."
            yield blocker("Disk", f"{text} {remedy}")
        elif needed:
            yield ok("Disk", f"It has yet to download {places}. That disk has {gigabytes(free)} free.")
        else:
            yield ok("Disk", "Nothing is left to download.")


def _sources(entry: ReasonerEntry | GeneratorEntry) -> Iterator[tuple[str, Files, str]]:
    if entry.is_remote:
        return
    checkpoint = stored_checkpoint(entry)
    is_on_the_hub = entry.model != DEMO_GENERATOR and not Path(checkpoint.source).is_dir()
    # With a load format of the operator's, only the engine knows which files it reads.
    if is_on_the_hub and entry.args.get("load_format", "auto") in ("auto", "safetensors"):
        yield "Model", _own_files(entry, checkpoint), ""
    if isinstance(entry, ReasonerEntry):
        return
    for source in map(located, entry.loras.values()):
        if not Path(source).is_dir():
            yield "Adapter", Files(source, ("*",), ("adapter_model.*",)), ""
    if entry.guardrails != "off":
        for files in GUARDRAIL_FILES:
            yield "Guardrails", files, " The guardrails need it. To run without them, pass --guardrails off."


def _own_files(entry: ReasonerEntry | GeneratorEntry, checkpoint: StoredCheckpoint) -> Files:
    is_reasoner = isinstance(entry, ReasonerEntry)
    try:
        patterns, essential = (downloads.reasoner_patterns if is_reasoner else downloads.generator_patterns)(checkpoint)
    except StartFailed:
        patterns = essential = ("*.safetensors",)  # The look-up then says why.
    cache_dir = entry.args.get("download_dir") if is_reasoner else None
    usual_bytes = PUBLISHED[checkpoint.source].download_bytes if checkpoint.source in PUBLISHED else 0
    return Files(checkpoint.source, patterns, essential, checkpoint.revision, checkpoint.token, cache_dir, usual_bytes)
