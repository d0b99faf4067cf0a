"""What comes before any engine is loaded, for the commands that load one."""

import logging
from collections.abc import Sequence
from pathlib import Path

from app.config.settings import Settings
from app.fleet.fleet import Adapters
from app.planning.deployment import Deployment
from app.planning.doctor.findings import Finding, raise_for_blockers
from app.planning.doctor.preflight import Preflight
from app.planning.report import describe
from engines.base.processes import allow_expandable_segments, prepare_environment
from storage.stores import Locations, Stores

logger = logging.getLogger(__name__)


def prepare(settings: Settings, adapters: Adapters, scratch: Path, earlier: Sequence[Finding] = ()) -> Deployment:
    """Raises with all that blocks the start, which includes `earlier` findings."""
    hardware = adapters.detect_hardware()
    prepare_environment(on_gpu=hardware.on_gpu, scratch=scratch)
    findings, deployment = Preflight(settings, hardware).run(adapters.check_arguments)
    findings += earlier
    raise_for_blockers(findings)
    assert deployment is not None
    if deployment.is_tight:
        allow_expandable_segments()
    if deployment.gpus:
        logger.info("The memory plan, which is an estimate:\n%s", "\n".join(describe(deployment)))
    for finding in findings:
        if finding.verdict == "warning":
            logger.warning(finding.text)
    for plan in deployment.generators:
        if plan.spec.guardrails == "off" and not plan.model.is_demo:
            logger.warning("The guardrails of %s are off. NVIDIA's licence asks for them: --guardrails on.", plan.name)
    return deployment


def open_stores(settings: Settings, scratch: Path) -> Stores:
    stores = Stores(Locations(settings.data_dir, scratch, settings.database_url, settings.storage_url))
    stores.prepare()
    if settings.database_url and not settings.storage_url:
        logger.warning("With no --storage-url, files go to %s, which every host must share.", settings.data_dir)
    return stores
