"""Keys, signed URLs, browsers and limits, on a server that has them all set."""

import re
import threading
import time
from contextlib import ExitStack
from contextvars import copy_context
from unittest import mock

import httpx
import pytest

from app.access.caller import Caller, caller
from app.access.gate import Keyring, is_allowed_origin
from app.access.links import Links
from app.config.loading import load_settings
from app.config.settings import Settings, SettingsError
from storage import database
from storage.data_dir import DataDir
from storage.stores import Facts
from tests.doubles.launch import gateway_with_doubles
from tests.support.analyses import Analysis, post
from tests.support.gateway import chat_body, error_of, eventually
from tests.support.media import data_url, disc, part, saved
from tests.support.responses import asking, respond
from tests.support.videos import numbered_video
from tests.support.web import web_server

SITE = "https://studio.example"
LIMITS = {
    "MAX_QUEUED_JOBS": 2,
    "MAX_CONCURRENT_CHATS": 2,
    "MAX_MEDIA_PIXELS": 100_000,
    "MAX_MEDIA_SECONDS": 5,
    "MAX_MEDIA_PARTS": 3,
    "MAX_JSON_DEPTH": 10,
    "MAX_RENDER_WORK": 10**7,
    "FETCH_SECONDS": 0.2,
}
IMAGE = saved(disc("red"))


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    (folder / "keys").write_bytes(
        b"\xef\xbb\xbf# The second team.\r\nbob-old name=bob # Until May.\r\n\r\n bob-new  name=bob\r\n"
        b"batch-key max_priority=Low name=batch\r\n"
    )
    flags = [
        "--api-key",
        "alice-key",
        "--api-key-file",
        "keys",
        "--allowed-origins",
        f'["{SITE}"]',
        "--root-path",
        "gw/",
    ]
    env = {f"COSMOS_GATEWAY_{name}": str(value) for name, value in LIMITS.items()}
    with gateway_with_doubles(folder, *flags, "--allowed-media-host", "127.0.0.1", env=env, key="alice-key") as running:
        yield running.ready()


@pytest.fixture
def bob(locked):
    with locked.client("bob-old") as client:
        yield client


def test_only_the_health_routes_are_open(locked):
    paths = locked.http.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "0", path)) for path in paths for method in paths[path]]
    for key in (None, "wrong", "alice"):
        with locked.client(key) as client:
            statuses = {
                path: client.request(method, path).status_code for method, path in [*routes, ("GET", "/openapi.json")]
            }
        assert {path for path, status in statuses.items() if status != 401} == {"/health", "/v1/health/ready"}


def test_a_files_signed_url_opens_that_file_alone(locked, bob):
    one, other = (locked.sdk.files.create(file=IMAGE, purpose="vision") for _ in range(2))
    with locked.client(None) as stranger:
        assert stranger.get(one.url).content == locked.sdk.files.content(one.id).read()
        for url in (one.url.replace(one.id, other.id), one.url.replace("/content", "")):
            error_of(stranger.get(url), 401)
    image = locked.sdk.images.generate(prompt="a", response_format="url").id
    assert image not in bob.get("/v1/images").text
    for method, end in (("GET", ""), ("GET", "/events"), ("POST", "/cancel")):
        error_of(bob.request(method, f"/v1/images/{image}{end}"), 404)


def test_a_key_reaches_nothing_of_another_by_any_route_or_reference(locked, bob):
    video = locked.finished(locked.submit())["id"]
    file = locked.sdk.files.create(file=IMAGE, purpose="vision").id
    image = locked.sdk.images.generate(prompt="a", response_format="url").id
    for method, path in [
        *(("GET", f"videos/{video}{end}") for end in ("", "/content", "/content?variant=thumbnail", "/events")),
        *(("GET", f"files/{file}{end}") for end in ("", "/content")),
        ("GET", f"images/{image}/content/0"),
        *(("DELETE", path) for path in (f"videos/{video}", f"files/{file}", f"images/{image}")),
    ]:
        error_of(bob.request(method, f"/v1/{path}"), 404)
    for route, body in [
        (f"videos/{video}/remix", {}),
        *((f"videos/{route}", {"video": video, "seconds": 1}) for route in ("edits", "extensions")),
        *(("videos", {name: found}) for name in ("input_reference", "depth", "action_path") for found in (video, file)),
    ]:
        assert "no " in bob.post(f"/v1/{route}", json={"prompt": "a"} | body).json()["error"]["message"]
    for found in (video, file):
        assert (
            "no " in error_of(bob.post("/v1/chat/completions", json=chat_body([part("video", found)])), 400)["message"]
        )
    assert not {video, file} & {
        item["id"] for kind in ("videos", "files") for item in bob.get(f"/v1/{kind}").json()["data"]
    }


def test_keys_share_no_idempotency_key_or_cache_entry_unless_they_share_a_name(locked, bob):
    def keyed(client):
        return client.post("/v1/videos/sync", json={"prompt": "a"}, headers={"Idempotency-Key": "k"}).headers[
            "x-video-id"
        ]

    def cached_under(client):
        request = client.post("/v1/chat/completions", json=chat_body([part("image", IMAGE)])).json()["request"]
        return {request["cache_salt"], request["messages"][0]["content"][0]["uuid"]}

    with locked.client("bob-new") as rotated:
        assert keyed(locked.http) != keyed(bob) == keyed(rotated)
    assert not cached_under(locked.http) & cached_under(bob)


def test_a_signed_url_opens_one_job_s_content_until_it_expires(locked):
    job, other = (locked.finished(locked.submit()) for _ in range(2))
    assert job["url"].startswith(f"{locked.url}/gw/v1/videos/")
    urls = [job[name] for name in ("url", "thumbnail_url", "spritesheet_url", "events_url")]
    urls.append(locked.sdk.images.generate(prompt="a", response_format="url").data[0].url)
    assert [httpx.get(url).status_code for url in urls] == [200] * 5

    url = job["url"]
    for changed in (
        url.replace(job["id"], other["id"]),
        url.replace("expires=", "expires=9"),
        url.replace("/content", "/events"),
    ):
        error_of(httpx.get(changed), 401)
    error_of(httpx.delete(url), 401)
    error_of(httpx.get(f"{url}%C3%A9"), 401)
    secret = Facts(database.connect(DataDir(locked.data_dir).database)).get("url_secret")

    def signed_at(moment, route):
        caller.set(Caller(request=mock.Mock()))
        with mock.patch("time.time", return_value=moment):
            return Links(Settings(public_url=locked.url), secret).to(f"/v1/videos/{job['id']}/{route}")

    old, ageing = (copy_context().run(signed_at, *link) for link in ((0, "content"), (time.time() - 80_000, "events")))
    assert set(re.findall(r"expires=(\d+)", httpx.get(ageing).text)) == {httpx.URL(ageing).params["expires"]}
    assert error_of(httpx.get(old), 401)["code"] == "url_expired"


def test_an_analysis_belongs_to_its_key_keeps_to_the_limits_and_has_signed_urls(locked, bob):
    short = locked.sdk.files.create(file=numbered_video(count=40), purpose="vision").id
    analysis = Analysis(locked, [short, data_url(numbered_video())], find="frames 1 to 9")
    assert "max_media_seconds" in analysis.all_rows()[1]["error"]["message"]
    urls = [analysis.get()[f"{name}_url"] for name in ("results", "findings", "events")]
    urls.append(analysis.findings()[0]["thumbnail_url"])
    assert [httpx.get(url).status_code for url in (*urls, f"{urls[0]}&format=csv")] == [200] * 5
    for end in ("", "/results", "/findings", "/events", "/findings/finding_0/thumbnail"):
        error_of(bob.get(analysis.path + end), 404)
    error_of(bob.post(f"{analysis.path}/cancel"), 404)
    error_of(bob.delete(analysis.path), 404)
    assert bob.get("/v1/analyses").json()["data"] == []
    error_of(bob.post("/v1/analyses", json={"videos": [short], "question": "a"}), 400, "videos[0]")
    error_of(post(locked, [short] * 4), 400, "videos")

    held = [Analysis(locked, [short], question="Which frames? hold answer for ever") for _ in range(2)]
    error_of(post(locked, [short]), 429)
    assert [analysis.cancel()["status"] for analysis in held] == ["failed"] * 2


def test_the_log_ties_requests_to_jobs_and_holds_no_key_signature_or_media(locked):
    response = locked.http.post("/v1/videos", json={"prompt": "a", "input_reference": data_url(IMAGE)})
    job = locked.finished(response.json())
    httpx.get(job["url"])
    assert f"[{response.headers['x-request-id']}] Queued {job['id']}" in locked.log
    assert f"[{job['id']}] Rendering" in locked.log
    assert not re.search("alice-key|bob-old|signature|base64", locked.log)
    assert locked.http.get("/health", headers={"X-Request-Id": "mine"}).headers["x-request-id"] == "mine"


def test_metrics_count_the_queue_the_stages_and_the_requests(locked):
    locked.finished(locked.submit())
    values = dict(line.rsplit(" ", 1) for line in locked.http.get("/metrics").text.splitlines() if line[0] != "#")
    model = 'model="acme/generator"'
    assert values[f'cosmos_gateway_jobs{{{model},status="queued"}}'] == "0.0"
    for name in (
        f'stage_seconds_count{{{model},stage="denoising"}}',
        f'stage_seconds_sum{{{model},stage="queued"}}',
        f'job_seconds_count{{{model},status="completed"}}',
        'requests_total{route="/v1/videos/{video_id}",status="200"}',
    ):
        assert float(values[f"cosmos_gateway_{name}"]) > 0


def test_only_an_allowed_site_gets_cors(locked):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    allowed, other = (
        httpx.options(f"{locked.url}/v1/videos", headers=asking | {"Origin": o}) for o in (SITE, f"{SITE}.org")
    )
    assert (allowed.headers["access-control-allow-origin"], other.status_code) == (SITE, 400)
    refusal = httpx.post(f"{locked.url}/v1/videos", headers={"Origin": SITE})
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (401, SITE)


def test_with_no_key_another_site_cannot_submit(gateway):
    error_of(gateway.http.post("/v1/videos", data={"prompt": "a"}, headers={"Origin": SITE}), 403, "Origin")
    assert gateway.http.post("/v1/videos", data={"prompt": "a"}, headers={"Origin": gateway.url}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "settings", "welcome"),
    [
        ({"origin": "http://localhost:8000", "host": "localhost:8000"}, {}, True),
        ({"origin": "http://[::1]:8000", "host": "[::1]:8000"}, {}, True),
        ({"origin": "http://localhost:3000", "host": "localhost:8000"}, {}, False),
        ({"origin": "null", "host": "localhost:8000"}, {}, False),
        ({"origin": "http://rebound.example", "host": "rebound.example"}, {}, False),
        ({"origin": SITE, "host": "localhost"}, {"public_url": f"{SITE}/gw"}, True),
        ({"origin": SITE, "host": "localhost"}, {"allowed_origins": "*"}, True),
        ({"sec-fetch-site": "cross-site"}, {}, False),
        ({"host": "any.example"}, {}, True),
    ],
)
def test_which_browser_requests_are_welcome(headers, settings, welcome):
    assert is_allowed_origin(headers, Settings(**settings), has_keys=False) == welcome


def test_listening_beyond_loopback_needs_a_key_or_a_flag_and_the_first_key_inherits(tmp_path):
    with pytest.raises(SettingsError, match="--allow-unauthenticated"):
        Keyring(Settings(host="0.0.0.0"))
    assert not Keyring(Settings(host="0.0.0.0", allow_unauthenticated=True))
    (tmp_path / "empty").write_text("# nothing\n")
    with pytest.raises(SettingsError, match="holds no key"):
        Keyring(Settings(api_key_file=tmp_path / "empty"))
    keyring = Keyring(Settings(host="0.0.0.0", api_keys="a, b"))
    assert [keyring.identify(f"bearer {key}").may_use("made before", "") for key in "ab"] == [True, False]


@pytest.mark.parametrize("line", ["alice sk-1", "Bearer sk-1", "Alice:", "sk-1,sk-2", '"sk-1"'])
def test_a_label_in_the_key_file_is_never_taken_for_a_key(tmp_path, line):
    (tmp_path / "keys").write_text(f"sk-0 #one\n{line}")
    with pytest.raises(SettingsError, match="Line 2") as refusal:
        Keyring(Settings(api_key_file=tmp_path / "keys"))
    assert "sk-" not in str(refusal.value)


def test_keys_from_every_source_count():
    variables = {"COSMOS_GATEWAY_API_KEY": "b", "COSMOS_GATEWAY_API_KEYS": '["c", "d"]'}
    assert load_settings({"api_keys": ["a"]}, variables).api_keys == list("abcd")


@pytest.mark.parametrize(
    "given",
    [
        {"webhook_secret": 123456},
        {"database_url": "postgresql://u:12@3456@host/d"},
        {"storage_url": "s3://key:123456@bucket"},
        {"retention": "7"},
        {"retention": "6m"},
        {"allowed_origins": "https://*.example.com"},
    ],
)
def test_a_setting_that_could_be_misread_is_refused_and_no_secret_is_repeated(given):
    with pytest.raises(SettingsError, match=next(iter(given))) as refusal:
        load_settings(given, {})
    assert "3456" not in str(refusal.value)


def test_urls_are_taken_as_people_copy_them():
    settings = Settings(public_url="https://example.com/gw/v1/", allowed_origins="HTTPS://A.example:443/")
    assert (settings.prefix, settings.allowed_origins) == ("/gw", ["https://a.example"])


def test_one_key_s_full_queue_and_open_chats_hold_up_no_other(locked, bob):
    running = locked.reaches(locked.submit("wait for nothing"), "in_progress")
    queued = [locked.submit() for _ in range(2)]
    with ExitStack() as chats:
        for _ in range(2):
            chats.enter_context(
                locked.http.stream("POST", "/v1/chat/completions", json=chat_body("never finish", stream=True))
            )
        for route, body, limit in (
            ("videos", {"prompt": "a"}, "max_queued_jobs"),
            ("chat/completions", chat_body("a"), "max_concurrent_chats"),
        ):
            refusal = locked.http.post(f"/v1/{route}", json=body)
            assert limit in error_of(refusal, 429)["message"]
            assert (int(refusal.headers["retry-after"]) > 0, bob.post(f"/v1/{route}", json=body).status_code) == (
                True,
                200,
            )
    eventually(lambda: locked.chat().status_code == 200)
    locked.sdk.videos.delete(running["id"])
    locked.finished(queued[-1])


@pytest.mark.parametrize(
    ("route", "body", "param", "limit"),
    [
        (
            "chat/completions",
            chat_body([part("image", saved(disc("red", (400, 400))))]),
            "messages[0].content[0].image_url",
            "max_media_pixels",
        ),
        ("chat/completions", chat_body([part("image", IMAGE)] * 4), "messages", "max_media_parts"),
        (
            "videos",
            {"prompt": "a", "video_reference": data_url(numbered_video())},
            "video_reference",
            "max_media_seconds",
        ),
        ("videos", {"prompt": "a", "size": "256x256"}, "num_inference_steps", "max_render_work"),
        ("videos", {"prompt": [[[[[[[[[[[[]]]]]]]]]]]]}, None, "max_json_depth"),
    ],
)
def test_a_refusal_names_the_field_and_the_limit(locked, route, body, param, limit):
    assert limit in error_of(locked.http.post(f"/v1/{route}", json=body), 400, param)["message"]


def test_a_slow_download_is_given_up(locked):
    answered = threading.Event()
    with web_server(lambda _: (answered.wait(10) and 200, {}, b"")) as slow:
        assert "fetch_seconds" in error_of(locked.chat([part("image", slow.url)]), 400)["message"]
        answered.set()


def test_a_content_url_in_chat_opens_only_what_its_key_or_its_signature_does(locked):
    job = locked.finished(locked.submit(best_of=1))
    bare = job["url"].partition("?")[0]
    with locked.client("bob-new") as bob:
        for url, status in ((job["url"], 200), (bare, 400), (f"/v1/videos/{job['id']}/content", 400)):
            assert bob.post("/v1/chat/completions", json=chat_body([part("video", url)])).status_code == status
        error_of(bob.get(f"/v1/videos/{job['candidates'][0]['id']}"), 404)
        error_of(bob.post("/v1/chat/completions", json=chat_body([part("video", f"blob:{job['id']}/0.mp4")])), 400)
    assert locked.chat([part("video", bare)]).status_code == 200
    assert httpx.get(job["candidates"][0]["url"]).content == locked.content(job)


def test_a_response_is_its_key_s_alone(locked, bob):
    first = respond(locked.http, asking({"type": "input_image", "image_url": data_url(IMAGE)}))
    url = f"/v1/responses/{first['id']}"
    for refusal in (bob.get(url), bob.get(f"{url}/input_items"), bob.delete(url)):
        error_of(refusal, 404)
    for fields in (
        {"input": "a", "previous_response_id": first["id"]},
        {"input": [{"id": first["output"][0]["id"]}]},
        {"input": locked.http.get(f"{url}/input_items").json()["data"]},
    ):
        error_of(bob.post("/v1/responses", json=fields), 400)
        assert locked.http.post("/v1/responses", json=fields).status_code == 200


def test_a_key_s_cap_lowers_its_priority_and_says_so_if_more_was_asked(locked):
    with locked.client("batch-key") as capped:
        plain, pushy = (capped.post("/v1/videos", json={"prompt": "a"} | more) for more in ({}, {"priority": "high"}))
        # Those two fill the key's queue.
        eventually(lambda: capped.get(f"/v1/videos/{pushy.json()['id']}").json()["status"] == "completed")
        assert capped.post("/v1/images/generations", json={"prompt": "a"}).status_code == 200
    assert [(job["priority"], job["warnings"]) for job in (plain.json(), pushy.json())] == [
        ("low", []),
        ("low", ["priority became low, which is the most that this server allows you."]),
    ]
    assert locked.finished(locked.submit(priority="high"))["priority"] == "high"


def test_a_preview_s_url_opens_without_a_key(locked):
    url = locked.past_step(job := locked.submit("steps of 0.1", num_inference_steps=200), 1)["preview_url"]
    assert httpx.get(url.replace("/gw/", "/")).headers["content-type"] == "image/webp"
    locked.cancel(job)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("key max_priority=urgent", "'low', 'normal' or 'high'"), ("key priority=low", "max_priority=normal")],
)
def test_a_key_file_with_a_wrong_cap_is_refused(tmp_path, line, cause):
    (tmp_path / "keys").write_text(f"# Keys\n{line}")
    with pytest.raises(SettingsError, match=f"Line 2 .*{cause}"):
        Keyring(Settings(api_key_file=tmp_path / "keys"))
