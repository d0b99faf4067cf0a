import json

import pytest
from PIL import Image

from tests.doubles.launch import renders
from tests.support.gateway import error_of, eventually
from tests.support.media import assert_plays_everywhere, data_url, decoded, frame_rate, saved
from tests.support.requests import REFERENCE_FORM, abandoned_post, multipart

RED = saved(Image.new("RGB", (40, 30), (200, 30, 30)))
FIELDS = {
    "prompt": "a robot \N{ROBOT FACE}",
    "negative_prompt": "blur",
    "size": "96x32",
    "num_frames": 5,
    "fps": 12.5,
    "num_inference_steps": 7,
    "guidance_scale": 2.5,
    "flow_shift": 4.0,
    "seed": 0,
    "extra_params": {"use_system_prompt": True, "guidance_interval": [100.0, 900.0]},
}
AS_TEXT = {name: value if isinstance(value, str) else json.dumps(value) for name, value in FIELDS.items()}


@pytest.mark.parametrize(
    "body",
    [
        {"json": FIELDS},
        {"data": AS_TEXT},
        {"files": multipart(AS_TEXT)},
        {"content": json.dumps(FIELDS), "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
    ],
    ids=["json", "urlencoded", "multipart", "curl -d"],
)
def test_every_field_reaches_the_job_and_the_generator(gateway, body):
    job = gateway.http.post("/v1/videos", **body).json()
    assert (job["status"], job["progress"], job["url"]) == ("queued", 0, None)

    mp4 = gateway.content(job)

    assert {name: gateway.job(job)[name] for name in FIELDS} == FIELDS
    assert (renders(gateway)[-1] | {"size": "96x32"}).items() >= FIELDS.items()
    assert (decoded(mp4).shape, frame_rate(mp4)) == ((5, 32, 96, 3), 12.5)
    assert_plays_everywhere(mp4)


def test_the_sdk_s_nested_form_fields_are_understood(gateway):
    video = gateway.sdk.videos.create(
        prompt="a robot", model="sora-2", extra_body={"extra_params": FIELDS["extra_params"]}
    )
    assert (video.model, video.extra_params) == ("acme/generator", FIELDS["extra_params"])


def test_the_reference_request_is_accepted_as_it_stands(gateway):
    response = gateway.http.post("/v1/videos/sync", files=multipart(REFERENCE_FORM), headers={"Accept": "video/mp4"})

    assert (response.status_code, response.headers["content-type"]) == (200, "video/mp4")
    job = gateway.job({"id": response.headers["x-video-id"]})
    assert (job["size"], job["num_frames"], job["seed"], job["warnings"]) == ("1280x720", 193, 42, [])
    assert job["extra_params"] == {"use_resolution_template": False, "use_duration_template": False}
    assert_plays_everywhere(response.content)


def test_a_missing_seed_is_drawn_and_reported(gateway):
    first, second = (gateway.http.post("/v1/videos/sync", json={"prompt": "a", "size": "70x70"}) for _ in range(2))
    assert first.headers["x-seed"] != second.headers["x-seed"]
    assert int(second.headers["x-seed"]) == renders(gateway)[-1]["seed"]
    assert "70x70 became 64x64" in second.headers["x-warnings"]


def test_one_frame_is_still_a_video(gateway):
    mp4 = gateway.content(gateway.submit(num_frames=1))
    assert renders(gateway)[-1]["modality"] == "video"
    assert len(decoded(mp4)) == 1


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"prompt": "a"}, "files": {"input_reference": ("upload", RED, "application/octet-stream")}},
        {"json": {"prompt": "a", "input_reference": data_url(RED)}},
        {"files": multipart({"prompt": "a", "input_reference[image_url]": data_url(RED)})},
    ],
    ids=["upload", "url", "sdk object"],
)
def test_a_reference_reaches_the_generator(gateway, body):
    frames = decoded(gateway.http.post("/v1/videos/sync", **body).content)
    assert frames[0, 0, 0].tolist() == pytest.approx([200, 30, 30], abs=3)


def test_curl_d_keeps_non_ascii_text_and_a_stray_ampersand_is_noticed(gateway):
    def post(body):
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        return gateway.http.post("/v1/videos", content=body.encode(), headers=headers)

    assert post("prompt=café 机器人+%C3%A9").json()["prompt"] == "café 机器人 é"
    error_of(post("prompt=cats&dogs"), 400, "dogs")


def test_a_form_that_is_cut_short_is_refused(gateway):
    whole = gateway.http.build_request("POST", "/v1/videos", data={"prompt": "a"}, files={"input_reference": RED})
    headers = {"Content-Type": whole.headers["content-type"]}
    response = gateway.http.post("/v1/videos", content=whole.read()[:-60], headers=headers)
    assert "closing boundary" in error_of(response, 400)["message"]


def test_a_field_in_the_query_is_not_ignored(gateway):
    error_of(gateway.http.post("/v1/videos?seed=5", json={"prompt": "a"}), 400, "seed")


def test_blank_form_fields_count_as_not_set(gateway):
    files = [*multipart({"prompt": "a", "seed": "", "size": ""}), ("input_reference", ("", b""))]
    assert gateway.http.post("/v1/videos", files=files).json()["size"] == "64x48"


def test_a_failed_job_is_a_200_with_its_cause_and_the_queue_moves_on(gateway):
    failed = gateway.sdk.videos.create_and_poll(prompt="too big", poll_interval_ms=20)

    assert (failed.status, failed.error.code) == ("failed", "out_of_memory")
    assert "out of memory" in error_of(gateway.http.get(f"/v1/videos/{failed.id}/content"), 409)["message"]
    assert gateway.finished(gateway.submit())["status"] == "completed"


@pytest.mark.parametrize("route", ["/v1/videos/sync", "/v1/images/generations"])
@pytest.mark.parametrize(("prompt", "status"), [("forbidden", 400), ("too big", 500)])
def test_a_waiting_route_reports_a_failure_that_the_sdk_will_not_retry(gateway, route, prompt, status):
    response = gateway.http.post(route, json={"prompt": prompt})
    assert error_of(response, status)["code"] in ("content_policy_violation", "out_of_memory")
    assert response.headers["x-should-retry"] == "false"


def test_jobs_run_in_order_and_deleting_one_stops_or_skips_it(gateway):
    running = gateway.reaches(gateway.submit("wait for nothing", input_reference=data_url(RED)), "in_progress")
    queued = [gateway.submit(f"number {number}") for number in range(6)]
    assert error_of(gateway.http.get(f"/v1/videos/{running['id']}/content"), 409)["code"] == "video_not_ready"

    for job in (queued[2], running):
        reply = gateway.http.delete(f"/v1/videos/{job['id']}").json()
        assert reply == {"id": job["id"], "object": "video.deleted", "deleted": True}
    gateway.finished(queued[-1])

    assert [render["prompt"] for render in renders(gateway)[-5:]] == [f"number {n}" for n in (0, 1, 3, 4, 5)]
    assert not (gateway.data_dir / "blobs" / running["id"]).exists()
    for method, suffix in (("GET", ""), ("GET", "/content"), ("DELETE", "")):
        error_of(gateway.http.request(method, f"/v1/videos/{running['id']}{suffix}"), 404, "video_id")


def test_leaving_a_waiting_route_stops_its_job(gateway):
    with abandoned_post(gateway, "/v1/videos/sync", {"prompt": "wait for nobody"}):
        eventually(lambda: any(render["prompt"] == "wait for nobody" for render in renders(gateway)))
    assert gateway.finished(gateway.submit())["status"] == "completed"
    assert "wait for nobody" not in [video.prompt for video in gateway.sdk.videos.list()]


def test_the_list_pages_both_ways_and_past_a_deleted_cursor(gateway):
    ids = [gateway.submit()["id"] for _ in range(5)]
    gateway.sdk.images.generate(prompt="not a video", response_format="url")

    page = gateway.http.get("/v1/videos", params={"limit": 2}).json()
    assert [video["id"] for video in page["data"]] == [ids[4], ids[3]] == [page["first_id"], page["last_id"]]
    assert page["has_more"]
    gateway.sdk.videos.delete(ids[1])
    assert [video.id for video in gateway.sdk.videos.list(after=ids[1], order="asc", limit=2)] == ids[2:]
    assert gateway.sdk.videos.list(after=ids[1]).data[0].id == ids[0]


@pytest.mark.parametrize(
    ("fields", "param", "remedy"),
    [
        ({"prompt": None}, "prompt", "required"),
        ({"prompt": ""}, "prompt", "at least 1"),
        ({"prompt": 7}, "prompt", "string"),
        ({"prompt": "[" * 50_000}, "prompt", "nested"),
        ({"size": "big"}, "size", "WIDTHxHEIGHT"),
        ({"size": "8x8"}, "size", "from 16"),
        ({"size": "4096x4096", "num_frames": 4001}, "size", "max_render_pixels"),
        ({"size": "64x64", "width": 32}, "size", "one or the other"),
        ({"width": 64}, "height", "together"),
        ({"seconds": 0}, "seconds", "greater than 0"),
        ({"seconds": "inf"}, "seconds", "finite"),
        ({"seconds": 1e6}, "seconds", "fewer"),
        ({"seconds": 4, "num_frames": 9}, "seconds", "only one"),
        ({"num_frames": 2.5}, "num_frames", "integer"),
        ({"num_frames": True}, "num_frames", "number"),
        ({"fps": 0}, "fps", "1"),
        ({"seed": 2**64}, "seed", "less than"),
        ({"guidance_scale": "nan"}, "guidance_scale", "should be"),
        ({"flow_shift": 0}, "flow_shift", "0.01"),
        ({"flow_shift": 2, "extra_params": {"flow_shift": 3}}, "flow_shift", "once"),
        ({"num_inference_step": 3}, "num_inference_step", "'num_inference_steps'"),
        ({"modalities": ["image"]}, "modalities", "not known"),
        ({"extra_params": "{oops"}, "extra_params", "JSON"),
        ({"extra_params": "[1]"}, "extra_params", "object"),
        ({"extra_params": '{"system_prompt": "\\ud800"}'}, "extra_params", "JSON"),
        ({"extra_params": '{"guardrail": false}'}, "extra_params.guardrail", "'guardrails'"),
        ({"extra_params": '{"guardrails": "maybe"}'}, "extra_params.guardrails", "boolean"),
        ({"extra_params": {"control_path": "a.mp4"}}, "extra_params.control_path", "not known"),
        ({"extra_params": {"guidance_interval": [9, 1]}}, "extra_params.guidance_interval", "lower"),
        ({"input_reference": "picture.png"}, "input_reference", "data:"),
        ({"input_reference": data_url(b"text")}, "input_reference", "not an image"),
        ({"input_reference": data_url(RED[:60])}, "input_reference", "damaged"),
        ({"model": "acme/reasoner"}, "model", "acme/generator"),
    ],
)
def test_a_mistake_is_a_400_that_names_the_field_and_the_remedy(gateway, fields, param, remedy):
    message = error_of(gateway.http.post("/v1/videos", json={"prompt": "a"} | fields), 400, param)["message"]
    assert message.startswith(f"{param}: ")
    assert remedy in message


@pytest.mark.parametrize(
    ("files", "param"),
    [
        (multipart([("prompt", "a"), ("seed", "1"), ("seed", "2")]), "seed"),
        (multipart([("prompt", "a"), ("extra_params", "{}"), ("extra_params[a]", "1")]), "extra_params"),
        ([("prompt", ("prompt.txt", b"a"))], "prompt"),
        ([("prompt", (None, "a")), ("input_reference", ("a.png", b""))], "input_reference"),
        ([("prompt", (None, "a")), *[("input_reference", ("a.png", RED))] * 2], "input_reference"),
    ],
)
def test_a_mistake_in_a_form_names_the_field(gateway, files, param):
    error_of(gateway.http.post("/v1/videos", files=files), 400, param)


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=x", "order=up", "after=nonsense", "status=done", "colour=red", "metadata=x"]
)
def test_a_mistake_in_the_list_query_names_the_field(gateway, query):
    error_of(gateway.http.get(f"/v1/videos?{query}"), 400, query.partition("=")[0])
