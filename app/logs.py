import logging


def configure_logging() -> None:
    # A handler of our own, because importing the engines turns the root logger's down to errors.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("app")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)
