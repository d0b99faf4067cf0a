"""Runs the commands against a test's own server."""

import shlex
import subprocess
from contextlib import contextmanager

from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.gateway import COMMAND


def invoke(server, line, status=0):
    """With no `server`, for a command that needs none."""
    result = CliRunner().invoke(
        cli, shlex.split(line) + (["--url", server.url] if server else []), catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


@contextmanager
def started(server, line, stderr=subprocess.PIPE):
    command = [*COMMAND, *shlex.split(line), "--url", server.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def ends_with(process, status):
    """Its standard error."""
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == status, stderr
    return stderr
