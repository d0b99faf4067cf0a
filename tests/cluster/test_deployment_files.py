"""The manual's nginx set-up on a real nginx, and the Compose file as Compose reads it."""

import json
import os
import re
import subprocess
from types import SimpleNamespace

import httpx
import openai
import pytest

from tests.cluster.services import Nginx, free_ports, program
from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import ROOT, chat_body
from tests.support.media import decoded, disc, saved
from tests.support.robot import observation, robot_on


def test_urls_uploads_and_streams_work_behind_the_manual_s_nginx(tmp_path):
    program("nginx")
    (port,) = free_ports(1)
    base = f"http://127.0.0.1:{port}/cosmos"
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/access.md").read_text(), re.DOTALL)[1]
    with (
        gateway_with_doubles(tmp_path, "--public-url", base, "--api-key", "key", key="key") as gateway,
        Nginx(location.replace("http://127.0.0.1:8000", gateway.ready().url), port),
        openai.OpenAI(base_url=f"{base}/v1", api_key="key", max_retries=0, timeout=30) as sdk,
    ):
        video = sdk.videos.create(prompt="wait for nginx", input_reference=saved(disc("red", (1000, 1000)), "bmp"))
        with httpx.stream("GET", video.events_url, timeout=30) as events:
            lines = (json.loads(line[6:]) for line in events.iter_lines() if line.startswith("data: {"))
            assert next(lines)["status"] != "completed"
            (tmp_path / "nginx").touch()
            *_, done = lines
        assert done["url"].startswith(f"{base}/v1/videos/")
        assert len(decoded(httpx.get(done["url"]).content)) == 9
        assert httpx.get(done["url"], headers={"Range": "bytes=0-1"}).status_code == 206
        with sdk.chat.completions.create(model="", **chat_body("never finish"), stream=True) as chunks:
            assert next(chunks).choices[0].delta.role == "assistant"
        with robot_on(SimpleNamespace(url=base), key="key") as robot:
            assert robot.ask(observation())["actions"].shape == (32, 8)
        assert "API reference" in httpx.get(f"{base}/docs").text


@pytest.mark.parametrize(
    ("profile", "names"),
    [("", {"gateway"}), ("demo", {"gateway", "demo"}), ("cluster", {"gateway", "front", "worker", "postgres", "s3"})],
)
def test_compose_has_pinned_images_health_checks_volumes_and_no_secrets(profile, names):
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", profile, "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}))["services"]
    assert services.keys() == names
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert service["volumes"]
        assert "build" in service or re.search(r":\d+\.\d+", service["image"])
        assert not [
            name
            for name, value in service["environment"].items()
            if re.search("SECRET|PASS|KEYS|TOKEN", name) and value
        ]
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        if service.get("build", {}).get("args", {}).get("EXTRA"):
            assert "/cache" in {volume["target"] for volume in service["volumes"]}


def test_the_image_s_user_owns_the_folder_that_the_compilers_write_to():
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.search(r"--owner cosmos .*/cache", dockerfile)
    assert {"VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"} <= {
        *re.findall(r"(\w+)=/cache/", dockerfile)
    }
