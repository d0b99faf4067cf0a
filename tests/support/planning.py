"""Plans NVIDIA's published checkpoints on GPUs that are not there."""

from app.config.loading import load_settings
from app.planning import report
from app.planning.deployment import plan_deployment
from app.planning.models import stored_checkpoint
from engines.memory.published import PUBLISHED

EDGE, NANO, SUPER = "nvidia/Cosmos3-Edge", "nvidia/Cosmos3-Nano", "nvidia/Cosmos3-Super"


def published(entry):
    return PUBLISHED.get(entry.model) or stored_checkpoint(entry)


def plan(gpus, **flags):
    return plan_deployment(
        load_settings(flags, {}), report.parse_gpus([gpus]) if isinstance(gpus, str) else gpus, published
    )
