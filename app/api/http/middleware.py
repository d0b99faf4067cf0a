"""The layers that every request passes before the gate."""

import logging
import re
import secrets
import time
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.metrics import BUCKETS, PREFIX
from app.core.logs import context_id

logger = logging.getLogger(__name__)

SWITCHED = 101
QUIET_ROUTES = ("/health", "/v1/health/live", "/v1/health/ready", "/metrics")


def traced(app: ASGIApp, registry: CollectorRegistry, prefix: str) -> ASGIApp:
    """Takes the proxy's prefix off, and gives each request an id, a log line and a measure."""
    requests = Counter(f"{PREFIX}_requests", "HTTP requests", ["route", "status"], registry=registry)
    times = Histogram(f"{PREFIX}_request_seconds", "Their time", ["route"], registry=registry, buckets=BUCKETS)

    async def tracing(scope: Scope, receive: Receive, send: Send) -> None:
        # Some proxies strip the prefix and some do not.
        if prefix and scope["path"].startswith(f"{prefix}/"):
            scope["path"] = scope["path"].removeprefix(prefix)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else f"req_{secrets.token_hex(12)}"
        context_id.set(request_id)
        began, status = time.monotonic(), 499

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"].endswith(("http.response.start", "websocket.accept")):
                status = message.get("status", SWITCHED)
                MutableHeaders(scope=message)["X-Request-Id"] = request_id
            await send(message)

        try:
            await app(scope, receive, send_with_id)
        except Exception:
            logger.exception("The request failed")
        route, seconds = getattr(scope.get("route"), "path", "none"), time.monotonic() - began
        requests.labels(route, status).inc()
        if status != SWITCHED:  # A websocket's calls are timed one by one.
            times.labels(route).observe(seconds)
        method = scope.get("method", "WEBSOCKET")
        if scope["path"] not in QUIET_ROUTES:
            # Clients poll, and one render would otherwise fill the log.
            level = logging.DEBUG if method in ("GET", "HEAD") and status < 400 else logging.INFO
            # Without the query, which may hold a signature.
            logger.log(level, "%s %s %d in %.3f s", method, quote(scope["path"][:200]), status, seconds)

    return tracing


def with_final_slash(app: ASGIApp, prefix: str) -> ASGIApp:
    """Redirects the bare root path, from which the playground's relative URLs would lead one level too high."""

    async def redirecting(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == prefix and scope.get("method") in ("GET", "HEAD"):
            return await RedirectResponse(f"./{quote(prefix.rpartition('/')[2])}/")(scope, receive, send)
        await app(scope, receive, send)

    return redirecting
