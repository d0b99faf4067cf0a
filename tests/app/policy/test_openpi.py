"""The double answers with the state in every row, and three corners of the view in the last."""

from contextlib import ExitStack

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.doubles.launch import calls, steps_taken, turns
from tests.support.gateway import eventually
from tests.support.media import decoded
from tests.support.robot import JOINTS, OMNI_PATH, flat, observation, packed, robot_on


@pytest.fixture(scope="module")
def robot(gateway):
    with robot_on(gateway) as connected:
        yield connected


@pytest.fixture
def folder(gateway):
    return gateway.data_dir.parent


def stored(gateway):
    return sorted(gateway.data_dir.glob("blobs/*")), gateway.http.get("/v1/videos?limit=1").json()["first_id"]


def test_an_observation_comes_back_as_actions_and_nothing_is_stored(gateway, robot, folder):
    before = stored(gateway)
    reply = robot.ask(observation(seed=np.int64(7), session_id="episode"))
    assert (reply["actions"].shape, reply["actions"].dtype) == ((32, 8), np.float32)
    assert np.array_equal(reply["actions"], reply["action"])
    assert reply["actions"][0].tolist() == [*JOINTS, 0.25]
    assert (reply["actions"][-1, :3].tolist(), reply["seed"], reply["warnings"]) == ([10, 20, 30], 7, [])
    call = calls(folder)[-1]
    assert (call["shape"], call["width"], call["height"], call["num_frames"]) == ([54, 64, 3], 640, 528, 33)
    assert [call[name] for name in ("num_inference_steps", "guidance_scale", "flow_shift", "fps")] == [4, 3, 5, 15]
    assert (robot.metadata["action_space"], robot.metadata["model"]) == ("joint_position", "acme/generator")
    assert set(stored(gateway)[0]) <= set(before[0])
    assert stored(gateway)[1] == before[1]
    assert 'call_seconds_count{model="acme/generator",status="completed"}' in gateway.http.get("/metrics").text


def test_vllm_omni_s_path_has_its_own_replies(gateway, folder):
    with robot_on(gateway, OMNI_PATH) as robot:
        assert robot.ask(observation(sampling_params={"num_inference_steps": 2})).shape == (32, 8)
        assert calls(folder)[-1]["num_inference_steps"] == 2
        assert robot.ask({"endpoint": "reset"}) == {"status": "reset successful"}
        refusal = robot.ask(observation(joint_position=None))
        assert (refusal["type"], "observation/joint_position" in refusal["message"]) == ("error", True)


@pytest.mark.parametrize(
    "changes",
    [
        {"joint_position": np.array([np.zeros(7), JOINTS], np.float32), "gripper_position": np.array([[1], [0.25]])},
        {"joint_position": JOINTS, "gripper_position": np.float32(0.25)},
        {"gripper_position": np.array(0.25), "action_space": "JointPos"},
        {"joint_position": {b"nd": True, b"type": "<f8", b"shape": [7], b"data": np.array(JOINTS).tobytes()}},
        {"gripper_position": {b"nd": False, b"type": "<f4", b"data": np.float32(0.25).tobytes()}},
    ],
)
def test_a_state_may_be_a_history_a_list_or_a_scalar(robot, changes):
    assert robot.ask(observation(**changes))["actions"][0].tolist() == [*JOINTS, 0.25]


def test_a_joined_image_and_a_sensor_that_is_not_used_are_taken(robot):
    views = dict.fromkeys(("wrist_image_left", "exterior_image_1_left", "exterior_image_2_left"))
    reply = robot.ask(observation(image=flat(99), **views) | {"observation/eef_pos": np.zeros(3)})
    assert (reply["actions"][-1, :3].tolist(), reply["warnings"]) == (
        [99] * 3,
        ["eef_pos has no effect on this policy."],
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (observation(gripper_position=None), "observation/gripper_position: this field is required"),
        (observation(None), "prompt"),
        (observation("  "), "prompt: it is blank"),
        (observation(exterior_image_2_left=None), "exterior_image_2_left: the policy needs all three"),
        (observation(joint_position=np.zeros(6)), "joint_position"),
        (observation(joint_position=np.zeros((7, 1))), "joint_position"),
        (observation(joint_position=np.array([np.nan, *JOINTS[1:]])), "joint_position[0]"),
        (observation(joint_position=np.degrees(JOINTS)), "joint_position[1]"),
        (observation(joint_position=np.zeros(7, bool)), "joint_position"),
        (observation(gripper_position=np.array([np.inf])), "gripper_position"),
        (observation(gripper_position=np.zeros(2)), "gripper_position: it has 2 numbers"),
        (observation(wrist_image_left=flat(1) / 255), "observation/wrist_image_left: it should be uint8"),
        (observation(wrist_image_left=flat(1).transpose(2, 0, 1)), "of shape (3, 36, 64)"),
        (observation(wrist_image_left=flat(1, width=63)), "must be even"),
        (observation(action_space="abs_ik"), "action_space: only joint positions"),
        (observation(history_length=2), "history_length"),
        (observation(sampling_params={"use_state": False}), "use_state"),
        (observation(sampling_params={"action_horizon": 30}), "multiple of 4"),
        (observation(sampling_params={"steps": 2}), "steps: this field is not known"),
        (observation(endpoint="train"), "endpoint"),
        (observation("not a number"), "engine_error"),
        (observation("forbidden"), "content_policy_violation"),
        (packed(observation(joint_position=np.zeros(7, complex))), "dtype complex128"),
        (packed({"a": {b"__ndarray__": True, b"data": bytes(8), b"dtype": "O", b"shape": [1]}}), "dtype object"),
        (packed({"a": {b"__ndarray__": True, b"data": b"", b"dtype": "u1", b"shape": [9**9, 0]}}), "is empty"),
        (packed(observation())[:-5], "not valid msgpack"),
        (b"\x81\xa1a" + b"\x91" * 500 + b"\x00", "max_json_depth"),
        (packed([1]), "should be a msgpack map"),
        ("{}", "frame of text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_in_a_frame_of_text_and_the_connection_goes_on(robot, message, cause):
    assert cause in robot.ask(message)
    assert robot.ask(observation())["actions"].shape == (32, 8)


def test_origins_sizes_and_models_are_checked_as_on_http(gateway):
    for options, status in (({"origin": "https://evil.example"}, 403), ({"path": "/?model=other"}, 404)):
        with pytest.raises(InvalidStatus) as refusal, robot_on(gateway, **options):
            pass
        assert (refusal.value.response.status_code, b'"message"' in refusal.value.response.body) == (status, True)
    with robot_on(gateway) as robot, pytest.raises(ConnectionClosedError):
        robot.ask(observation(wrist_image_left=flat(1, 1024, 1024)))
    assert "<html" in gateway.http.get("/").text


def test_a_render_yields_to_each_call_and_takes_no_step_twice(gateway, robot, folder):
    prompt = "steps of 0.1 until called"
    video = gateway.past_step(gateway.submit(prompt, seed=10, num_inference_steps=100, priority="high"), 1)
    taken = []
    for _ in range(5):
        assert robot.ask(observation())["actions"].shape == (32, 8)
        taken.append(len(steps_taken(folder, prompt)))
    assert taken[0] < taken[-1] < 100
    (folder / "called").touch()
    assert decoded(gateway.content(video)).mean() == pytest.approx(110, abs=1.5)
    assert steps_taken(folder, prompt) == list(range(1, 101))
    assert (gateway.job(video)["resumed_from_step"], gateway.job(video)["warnings"]) == (None, [])


def send_to_the_worker(robot, folder, prompt):
    robot.send(observation(prompt))
    eventually(lambda: ["arrived", prompt] in turns(folder))


def test_robots_take_turns(gateway, folder):
    """Each asks again as soon as it has its answer, and the others are still waiting."""
    prompts = [f"wait for turn {number}" for number in range(9)]
    with ExitStack() as connected:
        robots = [connected.enter_context(robot_on(gateway)) for _ in range(3)]
        for number in range(3):
            send_to_the_worker(robots[number], folder, prompts[number])
        for number, robot in enumerate(robots * 3):
            (folder / f"turn {number}").touch()
            assert robot.receive()["actions"].shape == (32, 8)
            if number < 6:
                send_to_the_worker(robot, folder, prompts[number + 3])
    assert [call["prompt"] for call in calls(folder)[-9:]] == prompts


def test_the_observation_of_a_client_that_has_gone_is_never_computed(gateway, robot, folder):
    robot.send(observation("wait for the other to go"))
    eventually(lambda: [call for call in calls(folder) if call["prompt"] == "wait for the other to go"])
    with robot_on(gateway, additional_headers={"X-Request-Id": "leaving"}) as gone:
        send_to_the_worker(gone, folder, "for nobody")
    eventually(lambda: "[leaving] WEBSOCKET / 101" in gateway.log)
    eventually(lambda: ["withdrawn", "for nobody"] in turns(folder))
    (folder / "the other to go").touch()
    assert robot.receive()["actions"].shape == robot.ask(observation())["actions"].shape
    assert "for nobody" not in [call["prompt"] for call in calls(folder)]
