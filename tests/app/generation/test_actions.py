"""A state, a rollout and files of actions on /v1/videos."""

import io
import json

import numpy as np
import pytest

from app.generation.action_files import read_actions
from engines.base.errors import BadMedia, InvalidInput
from engines.generator import droid
from engines.generator.captions import framed_prompt
from engines.generator.profile import read_profile
from engines.memory.published import PUBLISHED
from tests.support.gateway import error_of
from tests.support.media import disc, saved
from tests.support.resolving import image, video, video_input
from tests.support.robot import JOINTS

ROWS = [[0.5, -1.25, 3.0], [1e-05, 0.0, 2.0]]
STATE = {"action_mode": "policy", "joint_position": JOINTS, "gripper_position": 0.25}
FORWARD = {"action_mode": "forward_dynamics", "domain_name": "pusht"}


def npy(array):
    np.save(file := io.BytesIO(), array, allow_pickle=True)
    return file.getvalue()


def profile_of(name):
    published = PUBLISHED[f"nvidia/Cosmos3-{name}"]
    files = published.files | {
        "transformer/config.json": published.files["transformer/config.json"] | {"action_gen": True}
    }
    return read_profile(type(published)(published.source, files))


@pytest.mark.parametrize(
    "content",
    [
        npy(np.array(ROWS)),
        b"0.5,-1.25,3\n1e-05,0,2",
        b"\xef\xbb\xbfx, y, gripper\r\n0.5, -1.25, 3,\r\n\r\n,,\r\n1E-5, 0, 2,\r\n",
        b"Episode 12\n\ndx;dy;dz\n0,5;-1,25;3\n0,00001;0;2\n",
        "a\tb\tc\n0.5\t\u22121.25\t3\n.00001\t+0\t2.\n".encode("utf-16"),
        b"# From savetxt\n5.0e-01 -1.25e+00  3.0e+00\n1.0e-05 0.0e+00 2.0e+00\n",
        b",0,1,2\n0,0.5,-1.25,3.0\n1,1e-05,0.0,2.0\n",
        b'"0,5","-1,25",3\n"0,00001",0,2\n',
    ],
)
def test_a_file_is_read_however_it_was_saved(content):
    assert read_actions(content) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"0,1,2\n0.5,1.5,2.5\n", "line 1 counts from 0"),
        (b"1,2\n3,x\n", "line 2 has 'x'"),
        (b"1,2,3\n#DIV/0!,2,3\n", "line 2 has '#DIV/0!'"),
        (b"x,2,3\n1,2,3\n", "line 1 has 'x'"),
        (b"1,,3\n1,2,3\n", "line 1 has ''"),
        (b",2,3\n1,2,3\n", "first column has no name"),
        (b"1,234;0.5\n1;2\n", "both points and commas"),
        (b"x,y\n", "no actions"),
        pytest.param(b"1\n" + b"1" * 200_000 + b"x", "line 2", id="long"),
        (b"", "no actions|not JSON"),
        (npy(np.array([{}])), "cannot be read"),
        (npy(np.array([["a"]])), "Save numbers"),
        (npy(np.array(ROWS))[:-3], "cannot be read"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(BadMedia, match=cause):
        read_actions(content)


def test_actions_download_in_each_format_and_upload_again(gateway):
    image_file = {"input_reference": saved(disc("red"))}
    job = gateway.http.post("/v1/videos", data={"prompt": "a"} | FORWARD | {"action_mode": "policy"}, files=image_file)
    done = gateway.finished(job.json())
    for file_format in ("json", "npy", "csv"):
        content = gateway.http.get(f"/v1/videos/{done['id']}/actions?format={file_format}").content
        again = gateway.http.post("/v1/videos", data={"prompt": "a"} | FORWARD, files=image_file | {"action": content})
        assert gateway.finished(again.json())["action_chunk_size"] == 16
        assert (json.loads if file_format == "json" else read_actions)(content) == done["action"]["data"]
    broken = gateway.http.post("/v1/videos", data={"prompt": "a"} | FORWARD, files=image_file | {"action": b"1,nan"})
    assert "finite" in error_of(broken, 400)["message"]
    plain = gateway.finished(gateway.submit())
    assert error_of(gateway.http.get(f"/v1/videos/{plain['id']}/actions"), 404)["code"] == "no_actions"


@pytest.mark.parametrize(("fields", "chunks"), [({}, 3), ({"action_chunk_size": 8}, 5), ({"num_frames": 21}, 2)])
def test_a_rollout_has_a_frame_for_every_row(fields, chunks):
    request, warnings = video(image(), **FORWARD, action=[[0, 1]] * 38, rollout=True, **fields)
    assert (request.shape.num_frames, request.chunks, request.total_steps, warnings) == (39, chunks, 30 * chunks, "")


def test_without_a_rollout_the_warning_names_it():
    request, warnings = video(image(), **FORWARD, action=[[0, 1]] * 38, action_chunk_size=16)
    assert (request.num_frames, "unless rollout is true" in warnings) == (17, True)


@pytest.mark.parametrize(("keep", "used"), [(None, "first frame, at 0.00 s"), ("last", "last frame, at 4.00 s")])
def test_a_video_as_the_start_says_which_frame_is_used(keep, used):
    assert used in video(video_input(), **FORWARD, action=[[0, 1]] * 4, condition_video_keep=keep)[1]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (FORWARD | {"action": [[0, 1]] * 9, "rollout": True, "action_chunk_size": 6}, "multiple of 4"),
        (FORWARD | {"action_mode": "policy", "rollout": True}, "only forward_dynamics rolls out"),
        (STATE | {"action_mode": "inverse_dynamics"}, "only action_mode policy"),
        (STATE | {"raw_action_dim": 10}, "7 joints and the gripper"),
        (STATE | {"profile": profile_of("Nano")}, "not trained on a robot's state"),
    ],
)
def test_what_cannot_be_honoured_is_refused(fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        video(image(), **fields)


def test_a_state_may_be_nested_as_vllm_omni_s_clients_nest_it():
    nested = {"observation/joint_position": JOINTS, "observation/gripper_position": [0.25]}
    request = video(image(), action_mode="policy", extra_params={"robot_obs": nested}, seed=1)
    assert request == video(image(), **STATE, seed=1)
    assert (request[0].shape, request[1]) == ((640, 528, 33), "")


def test_the_droid_checkpoints_have_their_own_defaults():
    plain, warnings = video(image((640, 540)), action_mode="policy", profile=profile_of("Nano-Policy-DROID"))
    options = plain.extra_params
    assert "1 is an open gripper" in warnings
    assert (options.domain_id, options.raw_action_dim, options.action_chunk_size) == (8, 8, 32)
    assert (plain.num_inference_steps, plain.guidance_scale, plain.fps) == (4, 3, 15)


def test_each_droid_checkpoint_is_told_what_nvidia_s_server_tells_it():
    nano, edge = (video(image(), **STATE, profile=profile_of(f"{name}-Policy-DROID"))[0] for name in ("Nano", "Edge"))
    ending = "The video is 2.0 seconds long and is of 15 FPS. This video is of 544x736 resolution."
    assert (droid.caption(nano), nano.extra_params.guidance_interval) == (f"a. {droid.FRAMING} {ending}", None)
    assert edge.extra_params.guidance_interval == (960, 1000)
    assert json.loads(droid.caption(edge)) == {
        "cinematography": {"framing": droid.FRAMING},
        "actions": [{"time": "0:00-0:02", "description": "a."}],
        "duration": "2s",
        "fps": 15,
        "resolution": {"H": 544, "W": 736},
        "aspect_ratio": "4,3",
    }


@pytest.mark.parametrize("name", ["view_point", "action_view_point"])
def test_a_view_point_makes_the_prompt_the_caption_of_nvidia_s_framework(name):
    rollout = FORWARD | {"action": [[0, 0]] * 64, "rollout": True, "fps": 10}
    request, warnings = video(image(), **rollout, extra_params={name: "Wrist_View"})
    assert warnings == ""
    assert json.loads(framed_prompt(request)) == {
        "cinematography": {"framing": "This video is captured from a wrist-mounted camera."},
        "actions": [{"time": "0:00-0:02", "description": "a."}],
        "duration": "1s",
        "fps": 10,
        "resolution": {"H": 480, "W": 832},
        "aspect_ratio": "16,9",
    }


@pytest.mark.parametrize("name", ["framing", "action_cinematography_framing"])
def test_a_framing_is_the_caption_s_sentence_about_the_camera(name):
    framing = {name: ' Seen "from above". '}
    for view_point, warning in ((None, ""), ("concat_view", "view_point has no effect beside framing")):
        request, warnings = video(image(), **FORWARD, action=[[0, 0]] * 4, extra_params=framing, view_point=view_point)
        assert json.loads(framed_prompt(request))["cinematography"] == {"framing": 'Seen "from above".'}
        assert warnings.split(",")[0] == warning
    assert droid.caption(video(image(), **STATE, **framing)[0]).startswith('a. Seen "from above". The video is')
    with pytest.raises(InvalidInput, match="framing: it needs an action_mode"):
        video(image(), **framing)


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"view_point": "front"}, "unless it is one of ego_view"),
        ({"view_point": "ego_view", "prompt": '{"actions": []}'}, "blank or a JSON object"),
        ({"framing": "From above.", "prompt": '{"actions": []}'}, "framing has no effect on a prompt"),
        (STATE | {"view_point": "ego_view"}, "beside a state"),
    ],
)
def test_a_view_point_that_cannot_act_says_why(fields, warning):
    request, warnings = video(image(), **{"action_mode": "policy", "domain_name": "droid_lerobot"} | fields)
    assert (framed_prompt(request), warning in warnings) == (request.prompt, True)


def test_a_droid_checkpoint_takes_both_requests_of_nvidia_s_policy_notebook():
    options = {"domain_name": "droid_lerobot", "raw_action_dim": 8, "action_view_point": "concat_view"}
    options["action_cinematography_framing"] = "Three cameras."
    shared = {"profile": profile_of("Nano-Policy-DROID"), "num_frames": 17, "fps": 15, "guidance_scale": 1.0}
    for own in ({"action_mode": "policy"}, {"action_mode": "forward_dynamics", "action": [[0] * 8] * 16}):
        request, _ = video(image((640, 540)), width=736, height=544, extra_params=options | own, **shared)
        assert (request.extra_params.action_chunk_size, request.extra_params.raw_action_dim) == (16, 8)
        assert json.loads(framed_prompt(request))["cinematography"] == {"framing": "Three cameras."}


def test_the_gripper_is_inverted_both_ways_and_the_state_s_row_is_dropped():
    rows = np.float32([droid.state_row(JOINTS, 0.25), [*JOINTS, 1]])
    assert (rows[0, -1], droid.robot_actions(rows).tolist()) == (0.75, [[*JOINTS, 0]])


def test_views_are_halved_without_smoothing_and_rounded_down():
    """As torch's bilinear interpolation and NumPy's cast do in NVIDIA's server."""
    view = np.uint8([0, 255, 10, 13, 0, 0, 200, 100])[None, :, None].repeat(2, 0).repeat(3, 2)
    assert droid.joined_views(view, view, 255 - view)[2, :, 0].tolist() == [127, 11, 0, 150, 127, 243, 255, 105]
