import os
import subprocess
import sys

from tests.support.gateway import COMMAND, Gateway, error_of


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
        assert "--reasoner" in error_of(gateway.chat(), 404, "model")["message"]
