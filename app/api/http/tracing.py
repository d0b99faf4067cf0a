"""The outermost layer: takes the proxy's prefix off, and gives each request an id, a log line and a measure."""

import logging
import re
import secrets
import time
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.metrics import Metrics
from app.core.logs import context_id

logger = logging.getLogger(__name__)

QUIET_ROUTES = ("/health", "/v1/health/ready", "/metrics")


class Tracing:
    def __init__(self, app: ASGIApp, metrics: Metrics, prefix: str) -> None:
        self._app = app
        self._metrics = metrics
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Some proxies strip the prefix and some do not.
        if self._prefix and scope["path"].startswith(f"{self._prefix}/"):
            scope["path"] = scope["path"].removeprefix(self._prefix)
        given = Headers(scope=scope).get("x-request-id", "")
        context_id.set(
            request_id := given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else f"req_{secrets.token_hex(12)}"
        )
        began, status = time.monotonic(), 499

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-Id"] = request_id
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            logger.exception("The request failed")
        seconds = time.monotonic() - began
        self._metrics.count_request(getattr(scope.get("route"), "path", "none"), status, seconds)
        if scope["path"] not in QUIET_ROUTES:
            # Clients poll, and one render would otherwise fill the log.
            level = logging.DEBUG if scope["method"] in ("GET", "HEAD") and status < 400 else logging.INFO
            # Without the query, which may hold a signature.
            logger.log(level, "%s %s %d in %.3f s", scope["method"], quote(scope["path"][:200]), status, seconds)
