"""What the engines raise, free of any engine's own exception types."""


class InvalidInput(Exception):
    """The request is at fault. The message says what to change."""

    def __init__(self, param: str | None, message: str, code: str = "invalid_value") -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.param = param
        self.reason = message
        self.code = code


class StartFailed(Exception):
    """An engine cannot start. The message is for the operator."""


class DiedLoading(StartFailed):
    """It gave no cause, so it may have been killed, and another try may work."""


class OutOfMemory(StartFailed):
    def __init__(self, message: str, *, for_cache: bool = False) -> None:
        """`for_cache`: the weights loaded, but the engine's share left too little for the KV cache."""
        super().__init__(message)
        self.for_cache = for_cache


class BadArgument(Exception):
    """The engine does not take an argument, or its value."""


class EngineLost(Exception):
    """The engine died and has to be started again."""


class RenderFailed(Exception):
    """One job failed, and the engine can take the next."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def invalid_output(what: str) -> RenderFailed:
    return RenderFailed("engine_error", f"The model produced invalid {what}. Try a lower guidance_scale or flow_shift.")


class BadMedia(Exception):
    """Media that cannot be fetched or read. The caller knows which field it came from."""
