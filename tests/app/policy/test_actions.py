"""SGLang's route. Without a state, the double's rows are the seed, and the last begins with the image's red."""

import base64
import json

import numpy as np
import pytest
from PIL import Image

from tests.doubles.launch import calls
from tests.support.gateway import error_of, eventually
from tests.support.media import data_url, saved
from tests.support.requests import abandoned_post
from tests.support.robot import JOINTS, flat, observation, packed, unpacked
from tests.support.videos import numbered_video

PATH = "/v1/actions/generations"
PARAMETERS = {"domain_name": "av", "action_horizon": 8, "seed": 3}
PNG = saved(Image.fromarray(flat(77)))


def body(parameters=PARAMETERS, task="Drive", **observed):
    return {"input": {"task": task, "observation": observed}, "parameters": parameters}


def post(gateway, content):
    return gateway.http.post(PATH, content=packed(content), headers={"Content-Type": "application/msgpack"})


def reds(reply):
    return [item["action"]["values"][-1][0] for item in reply["data"]]


@pytest.mark.parametrize(
    "observed",
    [
        {"image": {"b64_json": base64.b64encode(PNG).decode()}},
        {"input_reference": data_url(PNG)},
        {"image": flat(77).tolist()},
        {"images": {"front": {"values": flat(77).ravel().tolist(), "shape": [36, 64, 3], "dtype": "uint8"}}},
    ],
    ids=["base64", "URL", "lists", "values"],
)
def test_json_has_sglang_s_reply(gateway, observed):
    reply = gateway.http.post(PATH, json=body(**observed) | {"request_id": "mine"}).json()
    assert (reply["id"], reply["object"], reply["model"]) == ("mine", "action.generation", "acme/generator")
    (item,) = reply["data"]
    assert (item["index"], item["input_index"], item["action"]["shape"], reds(reply)) == (0, 0, [8, 9], [77])
    assert item["action"]["values"][0] == [3] * 9
    assert reply["usage"] == {"action_horizon": 8, "action_dim": 9, "denoise_steps": 30}
    assert ["fills 64x36 of 80x48" in warning for warning in reply["warnings"]] == [True]


def test_a_form_takes_what_nvidia_s_notebooks_send(gateway):
    options = {"action_mode": "inverse_dynamics", "domain_name": "av", "raw_action_dim": 9, "guardrails": False}
    form = {"prompt": "Drive", "num_frames": 9, "fps": 10, "guidance_scale": 1.0, "flow_shift": 10.0, "seed": 0}
    form["extra_params"] = json.dumps(options | {"action_view_point": "ego_view"})
    reply = gateway.http.post(PATH, data=form, files={"input_reference": numbered_video(count=9)}).json()
    assert (reply["data"][0]["action"]["shape"], reply["data"][0]["action"]["action_mode"]) == (
        [8, 9],
        "inverse_dynamics",
    )
    assert not [warning for warning in reply["warnings"] if "view_point" in warning]
    assert gateway.http.post("/v1/videos", data=form, files={"input_reference": numbered_video(count=9)}).is_success


def test_msgpack_takes_a_batch_and_gives_arrays(gateway):
    for images in (np.stack([flat(1), flat(2)]), [flat(1), flat(2, 48, 48)]):
        reply = unpacked(post(gateway, body(task=["Left", "Right"], image=images)).content)
        assert (reds(reply), [item["input_index"] for item in reply["data"]]) == ([1, 2], [0, 1])
        assert reply["data"][0]["action"]["values"].dtype == np.float32
        assert [call["prompt"] for call in calls(gateway.data_dir.parent)[-2:]] == ["Left", "Right"]
    raw = unpacked(post(gateway, body(image=flat(1)) | {"runtime": {"response_format": "raw"}}).content)
    assert raw["actions"].shape == (8, 9)


@pytest.mark.parametrize(
    "inputs",
    [
        {"observation": [observation(gripper_position=0), observation(gripper_position=1)]},
        {"task": "Lift", "image": np.stack([flat(1)] * 2), "state": np.array([[*JOINTS, 0], [*JOINTS, 1]])},
        {
            "task": "Lift",
            "observation": {"image": [flat(1)] * 2, "joint_position": [JOINTS] * 2, "gripper_position": [0, 1]},
        },
    ],
)
def test_each_observation_of_a_batch_has_its_own_state(gateway, inputs):
    reply = unpacked(post(gateway, {"input": inputs}).content)
    assert [item["action"]["values"][0].tolist() for item in reply["data"]] == [[*JOINTS, 0], [*JOINTS, 1]]


@pytest.mark.parametrize(
    ("content", "param"),
    [
        (body(), "image"),
        (body(task="", image=flat(1)), "prompt"),
        (body({}, image=flat(1)), "extra_params.domain_name"),
        (body(PARAMETERS | {"action_mode": "forward_dynamics"}, image=flat(1)), "action_mode"),
        (body(PARAMETERS | {"action_mode": "inverse_dynamics"}, image=flat(1)), "image"),
        (body(PARAMETERS | {"best_of": 2}, image=flat(1)), "best_of"),
        (body(PARAMETERS | {"horizon": 2}, image=flat(1)), "horizon"),
        (body(image=flat(1), seed=4), "seed"),
        (body(image=flat(1), video="file-1"), "video"),
        (body(task=["a", "b", "c"], image=[flat(1)] * 2), "prompt"),
        (body(image=[flat(1)] * 65), "input"),
        (body(image=[[[0, 0, 300]]]), "image"),
        (body(image=[[[0, 0, 0]], []]), "image"),
        (body({}, image=flat(1), state=JOINTS), "state"),
        (body({}, image=flat(1), joint_position=JOINTS), "gripper_position"),
        (body(image=flat(1)) | {"seed": 1}, "seed"),
        ({"input": {"observation": observation(joint_position=None, gripper_position=None)}}, "joint_position"),
        (body(video=np.stack([flat(1)] * 5)), "video"),
        (body(image=[[["text", 0, 0]]]), "image"),
        (body({}, image=flat(1), state={"values": [], "shape": [9**9, 0]}), "state"),
        (body({}, image=flat(1), joint_position=np.zeros((7, 1, 1, 1))), "joint_position"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_names_the_field_and_nothing_is_computed(gateway, content, param):
    before = len(calls(gateway.data_dir.parent))
    error_of(post(gateway, content), 400, param)
    assert len(calls(gateway.data_dir.parent)) == before


def test_a_batch_may_be_of_one(gateway):
    inputs = {"task": ["Lift"], "image": flat(1)[None], "state": np.array([[*JOINTS, 1]])}
    (item,) = unpacked(post(gateway, {"input": inputs}).content)["data"]
    assert item["action"]["values"][0].tolist() == [*JOINTS, 1]


def test_a_client_that_hangs_up_frees_the_engine(gateway):
    with abandoned_post(gateway, PATH, body(task="wait for a hang-up", image=data_url(PNG))):
        eventually(lambda: [call for call in calls(gateway.data_dir.parent) if "hang-up" in call["prompt"]])
    assert post(gateway, body(image=flat(1))).status_code == 200


def test_the_metadata_says_what_a_call_takes(gateway):
    metadata = gateway.http.get("/v1/actions/metadata").json()
    assert (metadata["object"], metadata["model"]) == ("action.metadata", "acme/generator")
    assert (metadata["capabilities"]["max_batch_size"], metadata["defaults"]["action_horizon"]) == (64, 16)
