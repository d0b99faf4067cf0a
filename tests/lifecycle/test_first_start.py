"""What a person sees of a start: downloads, the engines' own output, and a default generator that cannot be had."""

import asyncio
import os
import pty
import re
import time

import pytest
from huggingface_hub import constants

from app.core import logs
from app.fleet import downloads
from app.fleet.supervisor import Supervisor
from app.fleet.worker_process import WorkerProcess
from app.link.messages import Load
from app.planning.catalog import ServedModel
from engines.base.downloads import Files, look_up
from engines.base.errors import StartFailed
from engines.generator.interface import GeneratorSpec
from storage.stores import Locations
from tests.doubles.hub import hub as hub_at
from tests.doubles.launch import gateway_with_doubles, renders
from tests.support.gateway import error_of, eventually
from tests.support.planning import EDGE

SMALL = "nvidia/Cosmos-Reason2-2B"
DEFAULTS = {"COSMOS_GATEWAY_REASONER": "", "COSMOS_GATEWAY_GENERATOR": "", "DOUBLE_GPUS": "24GiB"}


@pytest.fixture
def hub(tmp_path):
    with hub_at(tmp_path / "cache") as server:
        yield server


def test_a_default_start_downloads_both_models_and_says_little(hub, tmp_path):
    with gateway_with_doubles(tmp_path, "--guardrails", "on", env=DEFAULTS | hub.env) as gateway:
        eventually(lambda: f"Ready on {gateway.url}/v1, serving {SMALL}, {EDGE}." in gateway.log)
        start = gateway.log
        assert gateway.content(gateway.submit())
    assert len(start.splitlines()) < 30
    assert f"Downloading {EDGE}: 4 MB" in start
    assert sorted(path.name for path in tmp_path.glob("cache/*Guardrail/snapshots/*/*")) == [
        "blocklist",
        "face_blur_filter",
    ]
    assert "The double loads" not in gateway.log
    assert "GET /v1/videos" not in gateway.log
    (named,) = re.findall(r"output goes to (\S+)\. ", start)
    assert "The double loads" in (tmp_path / named).read_text()


def test_verbose_shows_the_engines_and_each_request(tmp_path):
    with gateway_with_doubles(tmp_path, "--verbose", "--reasoner", "none", "--generator-replicas", "1") as gateway:
        gateway.content(gateway.submit())
    assert "The double loads" in gateway.log
    assert "GET /v1/videos" in gateway.log


def test_a_worker_that_dies_without_a_report_is_explained_by_its_last_output(tmp_path, monkeypatch):
    spec = Load(
        model="a",
        generator=GeneratorSpec("a", False, "off"),
        worker_name="a",
        locations=Locations(tmp_path, tmp_path),
        worker_timeout=1,
        render_timeout=1,
        checkpoint_seconds=0,
    )
    monkeypatch.setattr("app.fleet.worker_process.MODULE", "no_such_module")
    supervisor = Supervisor(ServedModel("a", "generator"), lambda: WorkerProcess.start(spec, os.environ))
    cause = r"(?s)exited with status 1 .*which ends:\n.*No module named no_such_module"
    with pytest.raises(StartFailed, match=cause), logs.engine_output(tmp_path, verbose=False):
        asyncio.run(supervisor.start_once())


@pytest.mark.parametrize("fault", ["download", "load"])
def test_the_server_goes_on_without_a_default_generator_that_fails(hub, tmp_path, fault):
    left = []
    if fault == "load":
        with gateway_with_doubles(tmp_path, env=DEFAULTS | hub.env) as earlier:
            left.append(earlier.ready().submit("wait for ever"))
        (tmp_path / "broken-generator").touch()
    else:
        # Access ends after the checks, as the reasoner's weights arrive.
        hub.on_file = lambda *_: (tmp_path / "data/logs").exists() and hub.gated.add(EDGE)
    with gateway_with_doubles(tmp_path, env=DEFAULTS | hub.env) as gateway:
        eventually(lambda: f"serving {SMALL}." in gateway.log)
        assert gateway.ready().answer()["model"] == SMALL
        assert [model.id for model in gateway.sdk.models.list()] == [SMALL]
        error_of(gateway.http.post("/v1/videos", json={"prompt": "a", "model": "cosmos3"}), 404)
        for job in map(gateway.job, left):
            assert (job["eta_seconds"], f"no longer has {EDGE}" in job["warnings"][-1]) == (None, True)
    assert ("the weights are damaged" if fault == "load" else "hf auth login") in gateway.log


def test_each_worker_has_a_rendezvous_port_of_its_own_and_none_of_the_reasoner_s_environment(tmp_path):
    flags = ["--reasoner-devices", "0", "--generator-devices", "0,1"]
    with gateway_with_doubles(tmp_path, *flags, env={"MASTER_PORT": "29500"}) as gateway:
        jobs = [gateway.submit("wait for both") for _ in range(2)]
        eventually(lambda: len(renders(gateway)) == 2)
        (tmp_path / "both").touch()
        assert [gateway.finished(job)["status"] for job in jobs] == ["completed"] * 2
    assert len({render["port"] for render in renders(gateway)}) == 2
    assert [render["inherited"] for render in renders(gateway)] == [None, None]


@pytest.mark.parametrize("on_a_terminal", [True, False])
def test_a_download_shows_its_progress(hub, tmp_path, monkeypatch, caplog, on_a_terminal):
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(downloads, "LINE_SECONDS", 0.1)
    caplog.set_level("INFO", downloads.logger.name)
    download = look_up(Files(EDGE, ("*.safetensors",), (), token="none", cache_dir=str(tmp_path)))
    hub.on_file = lambda *_: time.sleep(0.3)
    screen, terminal = pty.openpty()
    if on_a_terminal:
        monkeypatch.setenv(logs.TERMINAL_VARIABLE, str(terminal))
    asyncio.run(downloads.Downloader().complete([download]))
    shown = os.read(screen, 65536).decode() if on_a_terminal else caplog.text
    assert re.search(r"Cosmos3-Edge: 50% of 4 MB, \d+ MB/s, 0:00:\d\d left", shown)
    assert len(list(tmp_path.glob("*/snapshots/*/*/a.safetensors"))) == 2
