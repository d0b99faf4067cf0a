"""Plans NVIDIA's published checkpoints on GPUs that are not there."""

from contextlib import contextmanager
from unittest.mock import patch

from app.config.loading import load_settings
from app.planning import report
from app.planning.deployment import plan_deployment
from app.planning.models import stored_checkpoint
from engines.base.hardware import Hardware
from engines.memory.published import PUBLISHED

EDGE, NANO, SUPER = "nvidia/Cosmos3-Edge", "nvidia/Cosmos3-Nano", "nvidia/Cosmos3-Super"


@contextmanager
def on_machine(hardware):
    """Its engines take any argument."""
    with patch.object(Hardware, "detect", lambda: hardware), patch("app.planning.deployment.check_in_subprocess"):
        yield


def published(entry):
    return PUBLISHED.get(entry.model) or stored_checkpoint(entry)


def plan(gpus, **flags):
    return plan_deployment(
        load_settings(flags, {}), report.parse_gpus([gpus]) if isinstance(gpus, str) else gpus, published
    )
