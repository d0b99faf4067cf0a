"""Requests drawn from our own OpenAPI schema, valid and not, with a fixed seed."""

import json
import subprocess
import sys
from pathlib import Path

from tests.doubles.launch import gateway_with_doubles


def test_schemathesis_finds_no_server_error(tmp_path):
    env = {"COSMOS_GATEWAY_MAX_RENDER_WORK": "2000000", "DOUBLE_RESOLVES_NOTHING": "1"}
    with gateway_with_doubles(tmp_path, env=env) as gateway:
        (tmp_path / "openapi.json").write_text(json.dumps(gateway.ready().http.get("/openapi.json").json()))
        options = ["--checks", "not_a_server_error", "--phases", "fuzzing", "--max-examples", "40", "--seed", "0"]
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            "openapi.json",
            "--url",
            gateway.url,
            *options,
        ]
        ran = subprocess.run([*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout[-6000:]
        assert gateway.log.count("POST /v1/chat/completions") >= 20
        assert "Traceback" not in gateway.log
