"""Finds out what a reasoner is that other servers run."""

import logging
from collections.abc import Callable
from contextlib import suppress

from app.config.settings import Entry, ReasonerEntry, Settings, SettingsError
from app.planning.models import ReasonerModel, reasoner_arguments
from engines.base.arguments import spell
from engines.base.checkpoints import Checkpoint
from engines.base.errors import EngineLost, StartFailed
from engines.memory.published import PUBLISHED, PublishedCheckpoint
from engines.reasoner.remote.servers import Server

logger = logging.getLogger(__name__)


def with_remote_model(settings: Settings) -> Settings:
    """Asks the servers what they serve, unless a model is named."""
    if settings.reasoner_urls and settings.reasoner == "none":
        raise SettingsError("--reasoner-url has no effect with --reasoner none. Remove one.")
    if not settings.reasoner_urls or settings.named_reasoners() is not None:
        return settings
    for url in settings.reasoner_urls:
        with suppress(EngineLost):
            served = Server(url, settings.reasoner_api_key).served()
            entry = ReasonerEntry(model=served.get("root") or served["id"], name=served["id"])
            return settings.model_copy(update={"reasoners": [entry]})
    raise StartFailed("No --reasoner-url answers as vLLM does. Start one first, or name its model with --reasoner.")


def open_reasoner(entry: ReasonerEntry, open_checkpoint: Callable[[Entry], Checkpoint]) -> ReasonerModel:
    """A remote model's files need not be here."""
    if not entry.is_remote:
        return ReasonerModel(entry, open_checkpoint(entry))
    if unusable := [
        *(reasoner_arguments(entry).keys() - {"max_model_len"}),
        *["reasoner_devices"] * bool(entry.devices),
    ]:
        raise SettingsError(f"{spell(unusable[0])} has no effect with --reasoner-url. Pass it to vLLM instead.")
    try:
        return ReasonerModel(entry, open_checkpoint(entry))
    except StartFailed as error:
        if entry.model not in PUBLISHED:
            logger.warning(
                "Videos will go as images. To avoid it, pass --reasoner a folder with its config.json. %s", error
            )
        unknown = PublishedCheckpoint(entry.model, {"config.json": {}})
        return ReasonerModel(entry, PUBLISHED.get(entry.model, unknown))
