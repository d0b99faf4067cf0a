"""What a check has found."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

from app.config.settings import SettingsError
from engines.base.errors import StartFailed
from storage.faults import StorageUnusable


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "warning", "blocker"]
    topic: str
    text: str
    """Unless it is ok, with how to fix it."""
    is_bad_setting: bool = False


ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
blocker = partial(Finding, "blocker")


def blockers(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.verdict == "blocker"]


@contextmanager
def recording(findings: list[Finding], topic: str) -> Iterator[None]:
    """What would have stopped a start is added to the findings, so that the other checks still run."""
    try:
        yield
    except (SettingsError, StartFailed, StorageUnusable) as error:
        if all(finding.text != str(error) for finding in findings):
            findings.append(blocker(topic, str(error), isinstance(error, SettingsError)))


def raise_for_blockers(findings: Iterable[Finding]) -> None:
    if found := blockers(findings):
        texts = [finding.text for finding in found]
        listed = "\n- ".join([f"{len(texts)} things stop the start:", *texts])
        kind = SettingsError if any(finding.is_bad_setting for finding in found) else StartFailed
        raise kind(texts[0] if len(texts) == 1 else listed)
