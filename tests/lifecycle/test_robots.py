"""A generator that is kept for robots, behind keys, whose worker dies and freezes."""

import os
import signal

import pytest
from websockets.exceptions import InvalidStatus

from tests.doubles.guardrail_cache import offline_with_guardrails
from tests.doubles.launch import ONE_WORKER, calls, gateway_with_doubles
from tests.support.gateway import error_of, eventually
from tests.support.robot import observation, robot_on


def test_a_robot_outlasts_the_faults_of_its_worker(tmp_path):
    flags = (*ONE_WORKER, "--robots-only", "--api-key", "arm", "--guardrails", "required")
    env = offline_with_guardrails(tmp_path) | {"COSMOS_GATEWAY_MAX_CONCURRENT_CALLS": "1"}
    with gateway_with_doubles(tmp_path, *flags, env=env, key="arm") as gateway:
        assert "kept for robots" in error_of(gateway.http.post("/v1/videos", json={"prompt": "a"}), 400)["message"]
        with robot_on(gateway.ready(), key="arm") as robot:
            for key, status in ((None, 401), ("wrong", 401), ("arm", 429)):
                with pytest.raises(InvalidStatus, match=str(status)), robot_on(gateway, key=key):
                    pass
            assert robot.ask(observation("no verdict")).startswith("guardrails_failed")

            (tmp_path / "hold-generator").touch()
            assert robot.ask(observation("crash")).startswith("worker_lost")
            assert robot.ask(observation()).startswith("model_not_ready")
            (tmp_path / "hold-generator").unlink()
            eventually(lambda: isinstance(robot.ask(observation()), dict))

            os.kill(worker := calls(tmp_path)[-1]["pid"], signal.SIGSTOP)
            assert robot.ask(observation()).startswith("worker_lost")
            os.kill(worker, signal.SIGCONT)
            assert robot.ask(observation())["actions"].shape == (32, 8)
            assert gateway.stop() == 0
    assert "Traceback" not in gateway.log
