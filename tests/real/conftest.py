"""Two servers and one bare engine serve this whole tier, because each start takes most of a minute."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from app.config.settings import DEMO_GENERATOR
from tests.real import stock, tiny_guardrails, tiny_lora, tiny_reasoners
from tests.real.cases import SECONDS_OF_STEPS
from tests.real.forked import Forked
from tests.support.gateway import ROOT, Gateway, eventually, is_gone
from tests.support.records import saved_steps

TIMEOUT = 500


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if "demo" in item.fixturenames:
            item.add_marker("shared_servers")
    items.sort(key=lambda item: "successor" in item.fixturenames)


@pytest.fixture(scope="session")
def forked(tmp_path_factory):
    return Forked(tmp_path_factory.mktemp("forked"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """`cosmos-gateway serve --demo`, as on a machine with no C++ compiler."""
    folder = tmp_path_factory.mktemp("demo")
    tiny_lora.build(folder / "tiny-lora")
    flags = ("--demo", "--lora", "style=tiny-lora", "--checkpoint-seconds", "1", "--allowed-media-host", "localhost")
    with Gateway(folder, *flags, env={"CXX": "missing"}, timeout=TIMEOUT) as gateway:
        yield gateway.ready()


@pytest.fixture(scope="session")
def direct(demo, forked):
    """What stock AsyncOmni renders from the demo's checkpoint, by case name."""
    checkpoint = demo.data_dir / "models" / DEMO_GENERATOR
    return forked.call(stock.render_all, checkpoint, demo.data_dir.parent / "tiny-lora")


@pytest.fixture(scope="session")
def guardrails_home(tmp_path_factory):
    """An HF_HOME whose cache has stand-ins for what the guardrails load."""
    home = tmp_path_factory.mktemp("guardrails")
    tiny_guardrails.build(home / "hub")
    return home


@dataclass
class Succession:
    gateway: Gateway
    finished: dict
    finished_mp4: bytes
    interrupted: dict
    queued: dict
    survivors: list


@pytest.fixture(scope="session")
def successor(demo, forked, guardrails_home):
    """Kills the demo in mid-render, then serves its data folder with the tiny reasoners. Its users run last."""
    folder = demo.data_dir.parent
    forked.call(tiny_reasoners.build, folder)
    forked.call(stock.cache_model_info, *tiny_reasoners.ARCHITECTURES)
    finished = demo.submit(**SECONDS_OF_STEPS)
    finished_mp4 = demo.content(finished)
    interrupted, queued = demo.submit(**SECONDS_OF_STEPS), demo.submit()
    eventually(lambda: saved_steps(demo, interrupted))
    assert demo.job(interrupted)["status"] == "in_progress"
    children = demo.children()
    demo.process.kill()
    try:
        eventually(lambda: all(map(is_gone, children)), 20)
    except AssertionError:
        for child in (survivors := [child for child in children if not is_gone(child)]):
            child.kill()
    else:
        survivors = []
    config = Path(__file__).with_name("successor.toml")
    hub = {"HF_HOME": str(guardrails_home), "HF_HUB_CACHE": str(guardrails_home / "hub"), "HF_HUB_OFFLINE": "1"}
    env = hub | {"PYTHONPATH": str(ROOT)}
    with Gateway(
        folder, "--config", config, "--api-key", "first", "--api-key", "second", key="first", env=env, timeout=TIMEOUT
    ) as gateway:
        yield Succession(gateway.ready(), finished, finished_mp4, interrupted, queued, survivors)


@pytest.fixture(scope="session")
def tiny(successor):
    """Serves tiny-reason2, reason1 and tiny-edge."""
    return successor.gateway
