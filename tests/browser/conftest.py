from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import chromium
from tests.browser.user import PREFIX, User
from tests.doubles.launch import gateway_with_doubles

KEYS = [f"secret-key-{number}" for number in range(100)]
TIMEOUT_MS = 30_000


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def locked(browser, tmp_path_factory):
    """The hardest case: keys, a root path, and a public URL that is not where the browser finds the server."""
    flags = ["--root-path", PREFIX, "--public-url", f"https://public.test{PREFIX}", "--lora", "style=adapter"]
    env = {"COSMOS_GATEWAY_API_KEYS": ",".join(KEYS)}
    with gateway_with_doubles(tmp_path_factory.mktemp("locked"), *flags, env=env, key=KEYS.pop()) as running:
        yield running.ready()


@contextmanager
def watched_page(browser, base, **options):
    """Fails the test on a script error, a breach of the content policy, or a request outside `base`."""
    faults = []
    with browser.new_context(reduced_motion="reduce", **options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith((base, "blob:", "data:")) or faults.append(sent.url))
        yield context.new_page()
    assert not faults


@pytest.fixture
def visit(browser):
    """Opens the playground. With keys on, each visitor has a key and so a library of their own."""
    with ExitStack() as stack:

        def visiting(gateway, base=None, *, key=None, **options):
            base = base or gateway.url
            page = stack.enter_context(watched_page(browser, base, **options))
            page.goto(base)
            return User(page, gateway, stack.enter_context(gateway.client(key)), key)

        yield visiting


@pytest.fixture
def arrive(visit, locked):
    def arriving(host="127.0.0.1", **options):
        return visit(locked, locked.url.replace("127.0.0.1", host) + PREFIX, key=KEYS.pop(), **options)

    return arriving


@pytest.fixture
def user(arrive):
    return arrive(permissions=["clipboard-read", "clipboard-write"]).unlock()
