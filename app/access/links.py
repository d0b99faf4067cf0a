"""The URLs that replies hold. With keys on they are signed, since a <video> tag can send no header."""

import hmac
import math
import re
import time
from collections.abc import Mapping
from urllib.parse import urlencode, urlsplit

from starlette.requests import Request

from app.access.caller import caller
from app.config.settings import Settings

LINKED_ROUTES = re.compile(r"/v1/(?:videos/(video_\w+)/(?:content|events)|images/(image_\w+)/content/\d+)")


class Links:
    def __init__(self, settings: Settings, secret: str | None) -> None:
        self._settings = settings
        self._secret = secret
        self._prefix = settings.prefix

    def to(self, request: Request, path: str, **query: str) -> str:
        settings = self._settings
        base = (settings.public_url or f"{request.url.scheme}://{request.url.netloc}").removesuffix(self._prefix)
        if self._secret and job_of(path):
            # In steps, so that a job that is polled keeps its URL and a player keeps its cache.
            step = max(1, int(settings.url_seconds / 4))
            expires = str(min(math.ceil((time.time() + settings.url_seconds) / step) * step, caller.get().linked_until))
            query |= {"expires": expires, "signature": self._sign(path, expires)}
        return f"{base}{self._prefix}{path}" + (f"?{urlencode(query)}" if query else "")

    def is_signed(self, path: str, query: Mapping[str, str]) -> bool:
        expected = self._sign(path, query.get("expires", ""))
        return hmac.compare_digest(expected.encode(), query.get("signature", "").encode())

    def is_valid(self, path: str, query: Mapping[str, str]) -> bool:
        return bool(self._secret) and self.is_signed(path, query) and int(query["expires"]) >= time.time()

    def is_own_host(self, host: str) -> bool:
        return host.lower() in (caller.get().host.lower(), urlsplit(self._settings.public_url or "").netloc.lower())

    def _sign(self, path: str, expires: str) -> str:
        return hmac.digest(str(self._secret).encode(), f"{path}\n{expires}".encode(), "sha256").hex()


def job_of(path: str) -> str | None:
    found = LINKED_ROUTES.fullmatch(path)
    return (found[1] or found[2]) if found else None
