"""What the engines raise, free of any engine's own exception types."""


class InvalidInput(Exception):
    """The request is at fault. The message says what to change."""

    def __init__(self, param: str | None, message: str, code: str = "invalid_value") -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.param = param
        self.code = code


class StartFailed(Exception):
    """An engine cannot start. The message is for the operator."""


class EngineLost(Exception):
    """The engine died and has to be started again."""


class RenderFailed(Exception):
    """One job failed, and the engine can take the next."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
