import os
import shlex
from unittest.mock import patch

import pytest
from huggingface_hub import constants
from typer.testing import CliRunner

from app.cli.main import cli
from app.planning import report
from engines.base.hardware import Hardware
from tests.doubles import hub as hub_double
from tests.support.planning import on_machine, published


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "stored_checkpoint", published)
    with on_machine(Hardware(None, ())):
        yield lambda flags: CliRunner().invoke(cli, ["plan", *shlex.split(flags)])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with hub_double.hub(tmp_path / "cache") as server, patch.dict(os.environ, HF_TOKEN="none"):
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield server
