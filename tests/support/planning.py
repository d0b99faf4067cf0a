"""Plans NVIDIA's published checkpoints on cards that are not there."""

from app.config.loading import load_settings
from app.planning import preview
from app.planning.deployment import plan_deployment
from app.planning.models import stored_checkpoint
from engines.memory.published import PUBLISHED

EDGE, NANO, SUPER = "nvidia/Cosmos3-Edge", "nvidia/Cosmos3-Nano", "nvidia/Cosmos3-Super"


def published(entry):
    return PUBLISHED.get(entry.model) or stored_checkpoint(entry)


def plan(cards, **flags):
    return plan_deployment(
        load_settings(flags, {}), preview.parse_cards([cards]) if isinstance(cards, str) else cards, published
    )
