import os
import subprocess
import sys

import pytest

from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import COMMAND, Gateway, error_of
from tests.support.web import web_server


def test_the_gateway_imports_no_engine():
    check = "import sys, app.cli.main, app.server, app.jobs.worker; print({'torch', 'vllm'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_help_says_that_the_demo_renders_noise():
    output = subprocess.check_output([*COMMAND, "serve", "--help"], text=True, env=os.environ | {"COLUMNS": "200"})
    assert "renders noise" in output


def test_with_no_gpu_serve_says_so_and_names_the_demo(tmp_path):
    gateway = Gateway(tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert gateway.process.wait(30) == 1
    assert gateway.log.startswith("Error: No NVIDIA GPU was found")
    assert "--demo" in gateway.log


def test_with_no_models_it_serves_without_any_engine_installed(tmp_path):
    with Gateway(tmp_path, "--reasoner", "none", "--generator", "none") as gateway:
        assert gateway.ready().sdk.videos.list().data == []
        assert "--generator" in error_of(gateway.http.post("/v1/videos", json={"prompt": "a"}), 404)["message"]


@pytest.mark.parametrize(
    ("flags", "status", "code", "advice"),
    [
        (["--reasoner", "acme/gated"], 401, "GatedRepo", "https://huggingface.co/acme/gated"),
        (["--generator", "acme/gated"], 403, "", "https://huggingface.co/acme/gated"),
        (["--reasoner", "acme/typo"], 404, "RepoNotFound", "Check the name"),
        (["--guardrails", "on"], 401, "GatedRepo", "--guardrails off"),
    ],
)
def test_a_model_that_the_hub_withholds_says_how_to_log_in(tmp_path, flags, status, code, advice):
    with web_server(lambda _: (status, {"X-Error-Code": code}, b"")) as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
        gateway = gateway_with_doubles(tmp_path, *flags, env=env)
        assert gateway.process.wait(30) == 1
    assert advice in gateway.log
    assert "hf auth login" in gateway.log
    assert "Traceback" not in gateway.log
