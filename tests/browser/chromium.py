import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

# The headless shell comes first, since a whole Chromium builds a window for every test.
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# A name that is no secure context, as a server on the local network is not.
LAN_NAME = "gateway.test"


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if path is None:
        (pytest.fail if os.environ.get("REQUIRE_SERVICES") else pytest.skip)(
            "chromium is not installed: run `make chromium`"
        )
    only_loopback = f"--host-resolver-rules=MAP {LAN_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, only_loopback])
        try:
            yield browser
        finally:
            browser.close()
