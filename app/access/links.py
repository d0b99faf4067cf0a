"""The URLs that replies hold. With keys on they are signed, since a <video> tag can send no header."""

import hmac
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from app.access.caller import caller
from app.config.settings import Settings

LINKED_ROUTES = re.compile(
    r"/v1/(?:videos/(video_\w+)/(?:content|events)|images/(image_\w+)/content/\d+"
    r"|analyses/(analysis_\w+)/(?:events|results|findings|findings/\w+/thumbnail)|files/(file-\w+)/content)"
)


@dataclass
class Links:
    settings: Settings
    secret: str | None

    def to(self, path: str, **query: str) -> str:
        return self.under(self.reached_at(), caller.get().linked_until, path, **query)

    def reached_at(self) -> str:
        request = caller.get().request
        assert request
        return f"{request.url.scheme}://{request.url.netloc}"

    def under(self, reached_at: str, until: float, path: str, **query: str) -> str:
        """Needs no request. A signature lasts at most `until`."""
        settings = self.settings
        base = settings.public_url or reached_at
        if self.secret and job_of(path):
            # In steps, so that a job that is polled keeps its URL and a player keeps its cache.
            step = max(1, int(settings.url_seconds / 4))
            expires = str(min(math.ceil((time.time() + settings.url_seconds) / step) * step, until))
            query |= {"expires": expires, "signature": self._sign(path, expires)}
        return base.removesuffix(settings.prefix) + settings.prefix + path + (f"?{urlencode(query)}" if query else "")

    def signed_until(self, path: str, query: Mapping[str, str]) -> int:
        """0 unless we signed it."""
        expected, given = self._sign(path, query.get("expires", "")), query.get("signature", "")
        return int(query["expires"]) if self.secret and hmac.compare_digest(expected.encode(), given.encode()) else 0

    def is_own_host(self, host: str) -> bool:
        reached_as = request.headers.get("host", "") if (request := caller.get().request) else ""
        return host.lower() in (reached_as.lower(), urlsplit(self.settings.public_url or "").netloc.lower())

    def _sign(self, path: str, expires: str) -> str:
        return hmac.digest(str(self.secret).encode(), f"{path}\n{expires}".encode(), "sha256").hex()


def job_of(path: str) -> str | None:
    found = LINKED_ROUTES.fullmatch(path)
    return (found[1] or found[2] or found[3] or found[4]) if found else None
