"""References, controls, actions and adapters on their way to the generator, and videos made from videos."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from tests.doubles.launch import renders
from tests.support.gateway import error_of
from tests.support.media import data_url, decoded, disc, ffmpeg, saved, sound_of
from tests.support.videos import numbered_video, numbers_in, packet_spans

VIDEO = numbered_video(count=12)
SAME_SIZE = {"prompt": "a", "size": "96x32"}


def rendered(gateway, route="/v1/videos", **sent):
    response = gateway.http.post(route, **sent)
    assert response.status_code == 200, response.text
    return gateway.finished(response.json()), renders(gateway)[-1]


def clicks(mp4):
    loud = np.flatnonzero(np.abs(sound_of(mp4)).min(axis=0) > 0.5)
    return sorted({round(sample / 48000, 2) for sample in loud})


@pytest.mark.parametrize(
    "sent",
    [
        {"data": SAME_SIZE, "files": {"input_reference": ("a.png", VIDEO, "image/png")}},
        {"data": SAME_SIZE | {"video_reference": json.dumps({"video_url": data_url(VIDEO)})}},
        {"json": SAME_SIZE | {"image_reference": [{"image_url": data_url(VIDEO)}]}},
    ],
)
def test_a_video_is_told_by_its_content_and_gives_its_first_frames_and_its_rate(gateway, sent):
    job, render = rendered(gateway, **sent)
    assert (job["mode"], job["fps"], render["numbers"]) == ("video_to_video", 10, {"reference": [0, 1, 2, 3, 4]})


@pytest.mark.parametrize(
    ("field", "options", "suffix", "rate"),
    [("input_reference", "", ".mjpeg", {"source_fps": 10}), ("video_reference", "-c:v libwebp_anim", ".webp", {})],
)
def test_a_raw_stream_or_a_webp_is_continued_and_extended_at_its_rate(gateway, field, options, suffix, rate):
    content = numbered_video(options, suffix, count=20)
    job, render = rendered(gateway, data=SAME_SIZE | rate, files={field: content})
    assert (job["fps"], job["warnings"], render["numbers"]) == (10, [], {"reference": [0, 1, 2, 3, 4]})
    fields = SAME_SIZE | rate | {"seconds": 0.4}
    longer, _ = rendered(gateway, "/v1/videos/extensions", data=fields, files={"video": content})
    assert (longer["seconds"], numbers_in(decoded(gateway.content(longer)))[:20]) == ("2.4", list(range(20)))


def test_a_seed_of_minus_one_is_drawn_anew_on_every_route(gateway):
    source = gateway.finished(gateway.submit(seed=5))["id"]
    seeds = [5, -1]
    for route, fields in (
        ("/v1/videos", {}),
        (f"/v1/videos/{source}/remix", {}),
        ("/v1/videos/edits", {"video": source}),
        ("/v1/videos/extensions", {"video": source, "num_frames": 4}),
    ):
        job, render = rendered(gateway, route, json={"prompt": "a", "seed": -1} | fields)
        assert job["seed"] == render["seed"]
        seeds.append(job["seed"])
    images = gateway.http.post("/v1/images/generations", json={"prompt": "a", "seed": -1, "n": 2}).json()["data"]
    assert images[1]["seed"] - 1 == images[0]["seed"] == renders(gateway)[-1]["seed"]
    assert len({*seeds, images[0]["seed"]}) == 7


def test_a_stored_video_is_a_reference_once_it_is_complete(gateway):
    source = gateway.finished(gateway.submit(seed=200))
    job, render = rendered(gateway, json={"prompt": "a", "video_reference": source["id"]})
    assert (job["status"], render["shapes"]) == ("completed", {"reference": [5, 48, 64, 3]})
    failed = gateway.finished(gateway.submit("too big"))
    refusal = gateway.http.post("/v1/videos", json={"prompt": "a", "input_reference": {"id": failed["id"]}})
    assert "its job failed" in error_of(refusal, 400, "input_reference")["message"]


def test_controls_come_as_uploads_urls_and_allowed_paths(gateway):
    path = gateway.data_dir.parent / "my seg.mp4"
    path.write_bytes(VIDEO)
    options = {
        "seg": str(path),
        "edge": {"control_path": path.name},
        "wsm": {"control_path": data_url(VIDEO), "control_weight": 2},
        "max_frames": 3,
    }
    fields = {"prompt": "a", "control_type": "Depth", "extra_params": json.dumps(options)}
    job, render = rendered(gateway, data=fields, files={"control_reference": VIDEO})
    assert render["shapes"] == {name: [3, 192, 320, 3] for name in ("edge", "depth", "seg", "wsm")}
    assert (job["mode"], job["wsm"], job["control_guidance"]) == ("transfer", {"control_weight": 2}, 1)


@pytest.mark.parametrize(
    "encode", [lambda rows: json.dumps(rows).encode("utf-16"), lambda rows: json.dumps({"data": rows})]
)
def test_actions_come_as_a_file_and_the_job_has_those_that_the_model_gave(gateway, encode):
    rows, fields = [[0.5, -1]] * 4, {"prompt": " ", "action_mode": "forward_dynamics", "domain_name": "pusht"}
    job, render = rendered(gateway, data=fields, files={"input_reference": saved(disc("red")), "action": encode(rows)})
    assert render["extra_params"]["action"] == rows
    assert job["action"] == {
        **{"data": [[1, 1]] * 4, "shape": [4, 2], "dtype": "float32"},
        **{"raw_action_dim": 2, "action_mode": "forward_dynamics", "domain_id": 4},
    }


def test_sound_is_stereo_at_48_khz_and_in_step_with_the_frames(gateway):
    mp4 = gateway.content(gateway.submit(generate_sound=True, fps=10))
    assert (sound_of(mp4).shape, clicks(mp4)) == ((2, 0.9 * 48000), [0.6])
    assert sound_of(gateway.content(gateway.submit())) is None


def test_an_engine_that_returns_less_than_was_planned_never_passes_unnoticed(gateway):
    silent = gateway.finished(gateway.submit("only frames", generate_sound=True))
    assert "returned no sound" in silent["error"]["message"]
    short = gateway.finished(gateway.submit("too short"))
    assert (short["num_frames"], len(decoded(gateway.content(short)))) == (5, 5)
    assert "not what was planned" in short["warnings"][0]


@pytest.mark.parametrize(
    "lora", ["style", {"name": "mine", "local_path": "adapter"}, '{"lora_name": "style", "int_id": 3}']
)
def test_a_lora_goes_by_the_operator_s_name_or_path(gateway, lora):
    assert gateway.submit(lora=lora)["lora"] == {"name": "style", "scale": 1}
    assert gateway.sdk.models.retrieve("cosmos3").loras == ["style"]


def test_a_remix_is_the_stored_request_with_a_new_prompt_and_outlives_its_source(gateway):
    source = gateway.submit(**SAME_SIZE, video_reference=data_url(VIDEO), lora="style", metadata={"a": "b"})
    remix = gateway.sdk.videos.remix(source["id"], prompt="new")
    gateway.sdk.videos.delete(source["id"])
    job = gateway.finished({"id": remix.id})
    same = ("mode", "size", "seed", "num_frames", "fps", "lora", "extra_params")
    assert [job[name] for name in same] == [source[name] for name in same]
    assert (job["prompt"], job["remixed_from_video_id"], job["metadata"]) == ("new", source["id"], {})
    assert renders(gateway)[-1]["numbers"] == {"reference": [0, 1, 2, 3, 4]}


def test_edits_and_extensions_keep_the_source_s_settings_unless_given_others(gateway):
    knobs = {"size": "96x32", "fps": 10, "seed": 5, "guidance_scale": 2.5, "negative_prompt": "blur", "flow_shift": 2}
    source = gateway.finished(gateway.submit(**knobs, generate_sound=True, num_frames=13))
    # The SDK's own `video` argument fails on an id before it sends anything.
    asked = {
        "prompt": "b",
        "video": openai.omit,
        "extra_body": {"video": {"id": source["id"]}, "num_inference_steps": 2},
    }
    edit, longer = gateway.sdk.videos.edit(**asked), gateway.sdk.videos.extend(**asked, seconds="4")
    for job, frames in ((edit.to_dict(), 13), (longer.to_dict(), 53)):
        assert job.items() >= (knobs | {"num_frames": frames, "num_inference_steps": 2, "warnings": []}).items()
        assert (job["mode"], job["remixed_from_video_id"]) == ("video_to_video", source["id"])
    # The new part's seventh frame is the second after the five that overlap.
    assert clicks(gateway.content({"id": longer.id})) == [0.6, 1.4]


def test_an_extension_joins_an_upload_without_the_overlap_and_keeps_its_sound_in_step(gateway, tmp_path):
    (tmp_path / "silent.mp4").write_bytes(VIDEO)
    late_click = ("-itsoffset", "0.3", "-f", "lavfi", "-i", "aevalsrc=between(t\\,0.2\\,0.2002):d=0.5:s=44100")
    source = ffmpeg("-i", tmp_path / "silent.mp4", *late_click, "-c:v", "copy", "-c:a", "pcm_f32le", suffix=".mkv")
    fields = SAME_SIZE | {"seconds": 0.4, "seed": 255, "generate_sound": False}
    job, render = rendered(gateway, "/v1/videos/extensions", data=fields, files={"video": source})
    mp4 = gateway.content(job)
    assert render["numbers"] == {"reference": [7, 8, 9, 10, 11]}
    assert numbers_in(decoded(mp4)) == [*range(12), *[4095] * 4]
    assert (job["seconds"], clicks(mp4), job["warnings"]) == (
        "1.6",
        [0.5],
        ["video has sound, and the new frames have none."],
    )


def test_a_trimmed_video_keeps_its_rate_and_every_frame(gateway, tmp_path):
    (tmp_path / "whole.mp4").write_bytes(numbered_video(fps=30))
    trimmed = ffmpeg("-i", tmp_path / "whole.mp4", "-t", "0.83", "-c", "copy")
    job, render = rendered(
        gateway, "/v1/videos/extensions", data=SAME_SIZE | {"num_frames": 4}, files={"video": trimmed}
    )
    numbers = numbers_in(decoded(trimmed))
    assert numbers != list(range(len(numbers)))
    assert (job["fps"], job["warnings"], render["numbers"]["reference"]) == (30, [], numbers[-5:])
    assert numbers_in(decoded(gateway.content(job)))[:-4] == numbers


def test_frames_that_are_resampled_or_damaged_earn_a_warning(gateway):
    source = bytearray(numbered_video())
    for span in packet_spans(numbered_video())[20:30]:
        source[span] = bytes(span.stop - span.start)
    fields = SAME_SIZE | {"num_frames": 4, "fps": 5, "generate_sound": True}
    job, _ = rendered(gateway, "/v1/videos/extensions", data=fields, files={"video": bytes(source)})
    assert "80 frames became 40" in job["warnings"][0]
    assert "are damaged" in job["warnings"][1]
    assert (job["sound_duration"], job["condition_video_keep"]) == (0.8, "last")


def test_a_source_that_is_deleted_meanwhile_is_a_404_and_no_500(gateway):
    sources = [gateway.submit() for _ in range(5)]
    with ThreadPoolExecutor() as pool:
        for turn, source in enumerate(map(gateway.finished, sources)):
            body = {"prompt": "a", "video": source["id"], "seconds": 0.1}
            extending = pool.submit(gateway.http.post, "/v1/videos/extensions", json=body)
            time.sleep(0.005 * turn)
            gateway.sdk.videos.delete(source["id"])
            assert extending.result().status_code in (200, 404), extending.result().text


@pytest.mark.parametrize(
    ("route", "sent", "status", "param"),
    [
        (
            "",
            {"data": {"image_reference": data_url(VIDEO)}, "files": {"input_reference": VIDEO}},
            400,
            "image_reference",
        ),
        ("", {"data": {"video_reference": '["a", "b"]'}}, 400, "video_reference"),
        ("", {"files": {"control_reference": VIDEO}}, 400, "control_type"),
        ("", {"data": {"control_type": "seg"}, "files": {"control_reference": b"text"}}, 400, "control_reference"),
        ("", {"data": {"extra_params[seg]": "/elsewhere/a.mp4"}}, 400, "extra_params.seg"),
        ("", {"files": {"action": b"1,2\n3,four"}}, 400, "action"),
        ("", {"data": {"lora": '{"name": "style", "path": "other"}'}}, 400, "lora"),
        ("", {"files": {"action": b"[[1, 2], [3, null]]"}}, 400, "action[1][1]"),
        ("", {"data": {"callback_url": "http://localhost:99999/"}}, 400, "callback_url"),
        ("", {"data": {"lora": "other"}}, 400, "lora"),
        ("/edits", {}, 400, "video"),
        ("/edits", {"files": {"video": saved(disc("red"))}}, 400, "video"),
        ("/extensions", {"data": {"video[id]": "video_0", "seconds": 1}}, 404, "video_id"),
        ("/video_0/remix", {}, 404, "video_id"),
        ("/video_0/remix", {"data": {"size": "64x64"}}, 400, "size"),
    ],
)
def test_a_mistake_names_the_field(gateway, route, sent, status, param):
    sent = sent | {"data": {"prompt": "a"} | sent.get("data", {})}
    error_of(gateway.http.post(f"/v1/videos{route}", **sent), status, param)
