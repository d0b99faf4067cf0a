"""Keeps other sites in the user's browser from sending requests in the user's name."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from app.config.settings import Settings


def is_welcome(headers: Mapping[str, str], settings: Settings, *, has_keys: bool) -> bool:
    """For a request that changes something. Only browsers send these headers."""
    origin = headers.get("origin")
    if origin is None:
        return headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    own = "{0.scheme}://{0.netloc}".format(urlsplit(settings.public_url)) if settings.public_url else None
    if {origin.lower(), "*"} & {*settings.allowed_origins, own}:
        return True
    host = headers.get("host", "").lower()
    # Any site can point its own name at this address, and is then the same origin to the browser.
    return origin.lower().partition("://")[2] == host and (has_keys or _is_no_site(host))


def _is_no_site(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
