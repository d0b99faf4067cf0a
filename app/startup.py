"""What comes before any engine is loaded, for the commands that load one."""

import logging
from pathlib import Path

from app.deployment import Deployment, plan_deployment
from app.planning.checks import check_arguments, check_hardware
from app.planning.remote import with_remote_model
from app.planning.report import describe
from app.settings import Settings
from app.supervision.fleet import Adapters
from engines.generator.profile import require_guardrail_access
from engines.processes import prepare_environment
from storage.stores import Locations, Stores

logger = logging.getLogger(__name__)


def prepare(settings: Settings, adapters: Adapters, scratch: Path) -> Deployment:
    settings, hardware = with_remote_model(settings), adapters.detect_hardware()
    check_hardware(settings, hardware)
    deployment = plan_deployment(settings, hardware.gpus if hardware.on_gpu else ())
    if any(plan.spec.guardrails != "off" and plan.fit.workers for plan in deployment.generators):
        require_guardrail_access()
    prepare_environment(on_gpu=hardware.on_gpu, is_tight=deployment.is_tight, scratch=scratch)
    check_arguments(deployment, adapters.check_arguments)
    if deployment.cards:
        logger.info("The memory plan, which is an estimate:\n%s", "\n".join(describe(deployment)))
    for plan in deployment.generators:
        if plan.spec.guardrails == "off" and not plan.model.is_demo:
            logger.warning("The guardrails of %s are off. NVIDIA's licence asks for them: --guardrails on.", plan.name)
    for notice in deployment.notices:
        logger.warning(notice)
    return deployment


def open_stores(settings: Settings, scratch: Path) -> Stores:
    stores = Stores(Locations(settings.data_dir, scratch, settings.database_url, settings.storage_url))
    stores.prepare()
    if settings.database_url and not settings.storage_url:
        logger.warning("With no --storage-url, files go to %s, which every host must share.", settings.data_dir)
    return stores
