import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.config.settings import Settings
from tests.support.gateway import COMMAND, Gateway, error_of


def test_the_gateway_imports_no_engine():
    modules = "sys, app.cli.main, app.planning.doctor.preflight, app.api.server, app.worker.main"
    check = f"import {modules}; print({{'torch', 'vllm'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_help_says_that_the_demo_renders_noise():
    output = subprocess.check_output([*COMMAND, "serve", "--help"], text=True, env=os.environ | {"COLUMNS": "200"})
    assert "renders noise" in output


@pytest.mark.parametrize("command", ["", "serve", "worker", "doctor", "plan", "ask", "generate", "batch"])
def test_help_has_whole_flags_and_no_type_names_in_80_columns(command):
    text = CliRunner().invoke(cli, [*command.split(), "--help"], env={"COLUMNS": "80"}).stdout
    assert "--help" in text
    assert not re.search(r"(?m)<[a-z]+>|…|--[a-z-]*-$", text)


@pytest.mark.parametrize("command", ["serve", "doctor", "plan"])
def test_help_has_each_listed_setting_with_the_default_that_it_has(command):
    text = " ".join(CliRunner().invoke(cli, [command, "--help"]).stdout.split())
    for field in Settings.model_fields.values():
        assert "".join((field.description or "").split()) in text.replace(" ", "")
    assert f"after SIGTERM. Default: {Settings().drain_seconds}." in text


def test_with_no_gpu_serve_says_so_and_names_the_demo(tmp_path):
    gateway = Gateway(tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert gateway.process.wait(30) == 1
    assert re.match(r"Error: (2 things stop the start:\n- )?No NVIDIA GPU was found", gateway.log)
    assert "--demo" in gateway.log


def test_with_no_models_it_serves_without_any_engine_installed(tmp_path):
    with Gateway(tmp_path, "--reasoner", "none", "--generator", "none") as gateway:
        assert gateway.ready().sdk.videos.list().data == []
        assert "--generator" in error_of(gateway.http.post("/v1/videos", json={"prompt": "a"}), 404)["message"]
        assert "--reasoner" in error_of(gateway.chat(), 404, "model")["message"]
