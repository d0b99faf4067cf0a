"""Whether each model's weights can be had, and how much of them is still to be downloaded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from app.config.settings import DEMO_GENERATOR, GeneratorEntry, ReasonerEntry
from app.planning.doctor.findings import Finding, blocker, ok
from app.planning.models import located, stored_checkpoint
from engines.base.checkpoints import StoredCheckpoint
from engines.base.downloads import (
    GUARDRAIL_FILES,
    Download,
    Files,
    generator_patterns,
    gigabytes,
    look_up,
    reasoner_patterns,
)
from engines.base.errors import StartFailed
from engines.memory.published import DOWNLOAD_BYTES


@dataclass
class Weights:
    """Of one served model, with its adapters and guardrails."""

    findings: list[Finding] = field(default_factory=list)
    downloads: list[Download] = field(default_factory=list)
    to_store: dict[Files, int] = field(default_factory=dict)


def check_weights(entry: ReasonerEntry | GeneratorEntry) -> Weights:
    weights = Weights()
    for topic, files, remedy in _sources(entry):
        try:
            download = look_up(files)
        except StartFailed as error:
            weights.findings.append(blocker(topic, f"{error}{remedy}"))
            weights.to_store[files] = files.usual_bytes
        else:
            state = f"has {gigabytes(download.size)} to download" if download.missing else "is in the cache"
            weights.findings.append(ok(topic, f"{files.repository} {state}."))
            weights.downloads.append(download)
            weights.to_store[files] = download.size
    return weights


def bytes_by_cache(models: list[Weights]) -> dict[Path, int]:
    """A repository that several models use is stored once."""
    largest: dict[tuple[Path, str], int] = {}
    for files, size in (item for model in models for item in model.to_store.items()):
        place = (files.cache, files.repository)
        largest[place] = max(size, largest.get(place, 0))
    totals: Counter[Path] = Counter()
    for (cache, _), size in largest.items():
        totals[cache] += size
    return totals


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
        patterns, essential = (reasoner_patterns if is_reasoner else generator_patterns)(checkpoint)
    except StartFailed:
        patterns = essential = ("*.safetensors",)  # The look-up then says why.
    cache_dir = entry.args.get("download_dir") if is_reasoner else None
    usual_bytes = DOWNLOAD_BYTES.get(checkpoint.source, 0)
    return Files(checkpoint.source, patterns, essential, checkpoint.revision, checkpoint.token, cache_dir, usual_bytes)
