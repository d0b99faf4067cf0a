import logging
from contextvars import ContextVar

# The id of the request or job that is being worked on.
context_id: ContextVar[str] = ContextVar("context_id", default="")


def _add_context(record: logging.LogRecord) -> bool:
    record.context = f"[{context_id.get()}] " if context_id.get() else ""
    return True


def configure_logging() -> None:
    # A handler of our own, because importing the engines turns the root logger's down to errors.
    handler = logging.StreamHandler()
    handler.addFilter(_add_context)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(context)s%(message)s"))
    logger = logging.getLogger("app")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)
