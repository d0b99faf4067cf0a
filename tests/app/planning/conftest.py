import shlex

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.planning import preview
from app.supervision.fleet import Adapters
from engines.hardware import Hardware
from tests.support.planning import published


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(preview, "stored_checkpoint", published)
    no_gpu = Adapters(lambda: Hardware(None, ()), check_arguments=lambda *_: None)
    return lambda flags: CliRunner().invoke(cli, ["plan", *shlex.split(flags)], obj=no_gpu)
