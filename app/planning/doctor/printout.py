"""What `doctor` prints."""

import tempfile
from dataclasses import replace
from pathlib import Path

from app.config.settings import Settings
from app.planning.checks import Probes
from app.planning.doctor.examination import examine
from app.planning.doctor.findings import Finding, blockers
from app.planning.doctor.services import check_services
from app.planning.report import describe
from engines.base.hardware import Build
from engines.base.processes import prepare_environment

LABELS = {"ok": "ok", "warning": "WARNING", "blocker": "BLOCKS"}


def diagnose(settings: Settings, probes: Probes, installing: Build | None) -> tuple[list[str], bool]:
    """The lines, and whether a start is blocked."""
    hardware = probes.detect_hardware()
    installs_engines = installing not in (None, hardware.build)
    hardware = replace(hardware, build=installing or hardware.build)
    with tempfile.TemporaryDirectory() as scratch:
        prepare_environment(on_gpu=hardware.on_gpu, scratch=Path(scratch))
        check = None if installing else probes.check_arguments
        examination = examine(settings, hardware, check, installs_engines=installs_engines)
    findings = [*examination.findings, *check_services(settings, listens=True)]
    deployment, count = examination.deployment, len(blockers(findings))
    plan = (
        ["The memory plan, which is an estimate:", *describe(deployment), ""] if deployment and deployment.gpus else []
    )
    verdict = {0: "Nothing blocks", 1: "1 thing blocks"}.get(count, f"{count} things block")
    return [*plan, *map(_line, findings), "", f"{verdict} a start."], bool(count)


def _line(finding: Finding) -> str:
    return f"{LABELS[finding.verdict]:8} {finding.topic:14} " + finding.text.replace("\n", "\n" + " " * 24)
