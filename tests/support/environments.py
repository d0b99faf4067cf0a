"""Clients whose pins clash with ours."""

import hashlib
import subprocess
import sys

from filelock import FileLock

from tests.support.gateway import ROOT


def python_with(name, requirements):
    """In an environment of its own, which is kept until its requirements change."""
    folder, uv = ROOT / f".venv-{name}-test", ROOT / ".tools/bin/uv"
    python = folder / "bin/python"
    stamp = folder / hashlib.sha256((requirements + sys.version).encode()).hexdigest()
    with FileLock(f"{folder}.lock"):
        if not (stamp.exists() and python.exists()):
            if uv.exists():
                create = [uv, "venv", "--python", sys.executable]
                install = [uv, "pip", "install", "--python", python]
            else:
                create, install = [sys.executable, "-m", "venv"], [python, "-m", "pip", "install"]
            subprocess.run([*create, "--clear", folder], check=True)
            (folder / "requirements.txt").write_text(requirements)
            subprocess.run([*install, "--quiet", "-r", folder / "requirements.txt"], check=True)
            stamp.touch()
    return python
