"""What comes before any engine is loaded, and the `worker` command, which is little more than that."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from app.config.settings import Settings, SettingsError
from app.core.logs import engine_output
from app.core.tasks import in_background
from app.fleet.fleet import Fleet
from app.planning.deployment import Deployment
from app.planning.doctor.checks import Finding, check_services, raise_for_blockers
from app.planning.doctor.preflight import Preflight
from app.planning.report import describe
from engines.base.hardware import Hardware
from engines.base.processes import allow_expandable_segments, prepare_environment
from storage.data_dir import DataDir
from storage.stores import Locations, Stores

logger = logging.getLogger(__name__)

TIDY_SECONDS = 600


def prepare(settings: Settings, scratch: Path, earlier: Sequence[Finding] = ()) -> Deployment:
    """Raises with all that blocks the start, which includes `earlier` findings."""
    hardware = Hardware.detect()
    prepare_environment(on_gpu=hardware.on_gpu, scratch=scratch)
    findings, deployment = Preflight(settings, hardware).run()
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


def work(settings: Settings) -> None:
    """Runs a host's workers with no gateway."""
    data_dir = DataDir(settings.data_dir)
    deployment = prepare(settings, data_dir.scratch, check_services(settings, listens=False))
    if not any(plan.fit.workers for plan in deployment.generators):
        raise SettingsError("There is nothing to render with. Name a model with --generator.")
    with data_dir.claimed(alone=False) as scratch:
        stores = open_stores(settings, scratch)
        if settings.database_url is None:
            logger.warning("With no --database-url, only a gateway on %s can give this worker jobs.", data_dir.root)
        with engine_output(data_dir.logs, verbose=settings.verbose):
            asyncio.run(_run(Fleet(deployment, stores.locations, scratch.name), stores))


async def _run(fleet: Fleet, stores: Stores) -> None:
    async def announce_and_tidy() -> None:
        await fleet.loaded()
        logger.info("Ready, with %d workers.", len(fleet.supervisors))
        while True:
            await asyncio.sleep(TIDY_SECONDS)
            await asyncio.to_thread(stores.blobs.tidy)

    async with in_background(announce_and_tidy()), fleet.until_stopped():
        pass
