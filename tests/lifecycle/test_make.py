"""What `make` would run, in a folder with the Makefile and no environments."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.doubles import nvidia_smi
from tests.support.gateway import ROOT


@pytest.fixture
def commands(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)

    def run(*arguments, path):
        ran = subprocess.run(
            ["make", "-n", *arguments], cwd=tmp_path, env={"PATH": path}, capture_output=True, text=True
        )
        return ran.stdout + ran.stderr

    return run


def installed(folder, extra, python):
    (folder / ".venv/bin").mkdir(parents=True)
    (folder / ".venv/bin/python").symlink_to(python)
    (folder / f".venv/.installed-{extra}").touch()


def test_the_checks_come_before_the_engines_wheels(commands, tmp_path):
    said = commands("serve", "ARGS=--port 9", path=nvidia_smi.listing(tmp_path, "L4"))
    assert said.index("doctor --installing cuda --port 9") < said.index(".[cuda]") < said.index("serve --port 9")


def test_a_failing_nvidia_smi_leaves_a_cuda_environment_alone(commands, tmp_path):
    assert ".[cpu]" in commands("demo", path=nvidia_smi.broken(tmp_path))
    installed(tmp_path, "cuda", sys.executable)
    for target in ("install", "demo", "serve", "test-real"):
        assert "--clear" not in commands(target, path=nvidia_smi.broken(tmp_path))


def test_the_environment_is_built_with_the_python_that_is_given(commands, tmp_path):
    given = ("install", "EXTRA=cpu", f"PYTHON={sys.executable}")
    assert f'--clear --python "{sys.executable}" .venv' in commands(*given, path=os.environ["PATH"])
    installed(tmp_path, "cpu", sys.executable)
    assert "--clear" not in commands(*given, path=os.environ["PATH"])
    (tmp_path / ".venv/bin/python").unlink()
    assert "\n.tools/bin/uv venv --quiet --clear" in commands(*given, path=os.environ["PATH"]).replace("\n ", "\n")
    assert "Name an interpreter" in commands("install", "PYTHON=false", path=os.environ["PATH"])
