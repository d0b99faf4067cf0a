"""Robots on the real engine, with OpenPI's own client."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.real.cases import ACTIONS, CONTROL_FRAMES, FRAMES, MANY_STEPS, PLAIN, REFERENCE, SMALL, TRANSFER
from tests.real.test_modes import as_file
from tests.support.environments import python_with
from tests.support.gateway import eventually
from tests.support.media import data_url, decoded, saved
from tests.support.robot import JOINTS, OMNI_PATH, observation, robot_on

SMALL_VIEW = {"image_width": 96, "image_height": 70, "size": "112x80"}
TURNS = 3
OPENPI_CLIENT = """
import json, sys
import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy

view = np.random.default_rng(0).integers(0, 256, (360, 640, 3), dtype=np.uint8)
cameras = ("wrist_image_left", "exterior_image_1_left", "exterior_image_2_left")
seen = {f"observation/{name}": view for name in cameras} | {"prompt": "Lift the cup", "seed": 1}
seen |= {"observation/joint_position": np.zeros(7), "observation/gripper_position": np.zeros(1)}
host, port = sys.argv[1].removeprefix("http://").split(":")
policy = WebsocketClientPolicy(host, int(port), api_key="unused")
actions = policy.infer(seen)["actions"]
bare = WebsocketClientPolicy(f"ws://{host}:{port}{sys.argv[2]}").infer(seen)
try:
    policy.infer(seen | {"observation/joint_position": np.zeros(6)})
except RuntimeError as error:
    print(json.dumps([policy.get_server_metadata(), actions.tolist(), bare.tolist(), str(error)]))
"""


def small(**changes):
    return observation(image=np.asarray(REFERENCE), seed=7, sampling_params=SMALL_VIEW, **changes)


def test_openpi_s_client_connects_unchanged_at_both_paths(demo):
    python = python_with("openpi", "openpi-client==0.1.2\ntyping-extensions")
    printed = subprocess.run([python, "-c", OPENPI_CLIENT, demo.url, OMNI_PATH], stdout=subprocess.PIPE, check=True)
    metadata, actions, bare, error = json.loads(printed.stdout)
    assert (metadata["image_resolution"], np.shape(actions), actions == bare) == ([540, 640], (32, 8), True)
    assert "joint_position" in error


def test_a_call_with_a_state_equals_the_job(demo):
    with robot_on(demo) as robot:
        actions, moved, closed = (
            robot.ask(small(**changes))["actions"]
            for changes in ({}, {"joint_position": np.zeros(7)}, {"gripper_position": 1})
        )
    assert not np.array_equal(actions, moved)
    assert not np.array_equal(actions, closed)
    fields = {"prompt": "Lift the cup", "action_mode": "policy", "seed": 7} | SMALL_VIEW
    fields |= {"joint_position": json.dumps(JOINTS), "gripper_position": 0.25}
    job = demo.http.post("/v1/videos", data=fields, files={"input_reference": saved(REFERENCE)}).json()
    assert decoded(demo.content(job)).shape == (33, 64, 96, 3)
    assert np.array_equal(np.float32(demo.job(job)["action"]["data"]), actions)
    assert demo.job(job)["warnings"] == []


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("policy", REFERENCE, {"action_mode": "policy", "domain_name": "umi"}),
        ("inverse_dynamics", FRAMES, {"action_mode": "inverse_dynamics", "domain_name": "av"}),
    ],
)
def test_a_call_without_a_state_equals_the_stock_engine(demo, direct, name, reference, options):
    files = {"input_reference": as_file(reference)}
    reply = demo.http.post("/v1/actions/generations", data=SMALL | options, files=files).json()
    assert np.array_equal(np.float32(reply["data"][0]["action"]["values"]), direct[name]["actions"][0])


def between_calls(gateway, fields, robot, ask):
    """A job that renders while a robot keeps calling, and its stage before each call."""
    expected, job, stages = robot.ask(ask)["actions"], gateway.submit(**fields), []
    while (now := gateway.job(job))["status"] not in ("completed", "failed"):
        assert np.array_equal(robot.ask(ask)["actions"], expected)
        stages += [now["stage"]] * (now["status"] == "in_progress")
    return job, stages


def yields_to_calls(gateway, fields, robot, ask):
    """The stages in which calls met it. In a stall, a whole stage can pass between two calls, so it gets more turns."""
    undisturbed = gateway.content(gateway.submit(**fields))
    for _ in range(TURNS):
        job, stages = between_calls(gateway, fields, robot, ask)
        assert gateway.content(job) == undisturbed
        yield set(stages)


def test_a_render_that_yields_in_its_steps_and_in_its_decoder_comes_out_the_same(demo):
    fields = MANY_STEPS | {"size": "128x128", "num_inference_steps": 40, "num_frames": 33, "lora": "style"}
    with robot_on(demo) as robot:
        assert any(met >= {"denoising", "decoding"} for met in yields_to_calls(demo, fields, robot, small()))


def test_a_render_that_yields_in_its_encoder_comes_out_the_same(demo):
    fields = {"size": "128x128", "num_frames": 33, "num_inference_steps": 1, "seed": 1, "domain_name": "av"}
    fields |= {"prompt": "a robot", "action_mode": "inverse_dynamics"}

    def calls_in_the_encoder(seed):
        """New frames each time, since an encoding is cached."""
        frames = np.random.default_rng(seed).integers(0, 256, (33, 128, 128, 3), dtype=np.uint8)
        video = as_file([*map(Image.fromarray, frames)])
        job, stages = between_calls(demo, fields | {"input_reference": data_url(video)}, robot, small())
        call = demo.http.post("/v1/actions/generations", data=fields, files={"input_reference": video}).json()
        assert call["data"][0]["action"]["values"] == demo.job(job)["action"]["data"]
        return stages.count("preparing")

    with robot_on(demo) as robot:
        assert any(calls_in_the_encoder(seed) > 2 for seed in range(TURNS))


def test_a_render_that_is_deleted_while_it_has_yielded_in_its_decoder_leaves_nothing_behind(demo):
    undisturbed = demo.content(demo.submit(**SMALL))
    job = demo.submit(size="512x512", num_frames=65, num_inference_steps=1)
    eventually(lambda: demo.job(job)["stage"] == "decoding")
    with robot_on(demo) as robot, ThreadPoolExecutor() as pool:
        slow = pool.submit(robot.ask, small() | {"sampling_params": SMALL_VIEW | {"num_inference_steps": 60}})
        time.sleep(0.3)
        assert demo.job(job)["stage"] == "decoding"
        demo.http.delete(f"/v1/videos/{job['id']}").raise_for_status()
        assert slow.result()["actions"].shape == (32, 8)
    assert demo.content(demo.submit(**SMALL)) == undisturbed


def test_two_ranks_yield_together_and_a_call_s_prompt_is_guarded(tiny):
    fields = {"model": "two-ranks", "size": "272x64", "num_frames": 9, "num_inference_steps": 4, "seed": 1}
    with robot_on(tiny, "/?model=two-ranks", key="first") as robot:
        assert any(yields_to_calls(tiny, fields | {"guardrails": False}, robot, small(prompt="A cat")))
        assert robot.ask(small(prompt="A cat"))["warnings"][-1].endswith("has no effect beside image.")
        assert "the blocklist matches" in robot.ask(small(prompt="forbidden"))


def test_a_rollout_on_two_ranks_and_a_transfer_come_out_the_same_between_calls(tiny):
    own = {"model": "two-ranks", "guardrails": False, "num_inference_steps": 2}
    rollout = SMALL | own | {"num_frames": 5, "action_mode": "forward_dynamics", "domain_name": "av", "rollout": True}
    rollout |= {"action": ACTIONS, "input_reference": data_url(saved(REFERENCE))}
    transfer = PLAIN | TRANSFER | {"edge": True, "input_reference": data_url(as_file(CONTROL_FRAMES))}
    transfer |= {"guardrails": False, "num_inference_steps": 1, "model": "two-ranks", "control_guidance": 1}
    with robot_on(tiny, "/?model=two-ranks", key="first") as robot:
        for fields in (rollout, transfer):
            assert any(yields_to_calls(tiny, fields, robot, small(prompt="A cat")))


def test_a_rollout_is_one_video_of_every_row(demo):
    fields = SMALL | {"num_frames": 5, "action_mode": "forward_dynamics", "domain_name": "av", "rollout": True}
    files = {"input_reference": saved(REFERENCE), "action": "\n".join(",".join(map(str, row)) for row in ACTIONS[:7])}
    job = demo.http.post("/v1/videos", data=fields, files=files).json()
    assert decoded(demo.content(job)).shape == (8, 64, 96, 3)
    done = demo.job(job)
    assert (done["num_frames"], done["steps_done"]) == (8, 6)
    assert np.allclose(done["action"]["data"], ACTIONS[:7])
