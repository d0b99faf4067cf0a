import json

import pytest

from tests.support.gateway import chat_body, error_of, events, eventually
from tests.support.media import clock_video, data_url, disc, part, saved, text
from tests.support.requests import abandoned_post
from tests.support.web import web_server

VIDEO = clock_video()


def test_sampling_fields_go_to_the_engine_and_ours_do_not(gateway):
    sampling = {"temperature": 0.0, "max_tokens": 5, "stop": ["x"], "seed": 1}
    ours = {"model": "gpt-4o", "fps": 2, "mm_processor_kwargs": {"fps": 2}, "user": "me", "top_p": None}
    assert gateway.chat("Hi", **sampling, **ours).json()["request"] == chat_body("Hi", **sampling)


def test_a_client_s_salt_is_its_own_and_cannot_name_an_owner_s(gateway):
    salts = [gateway.answer(cache_salt=salt)["request"]["cache_salt"] for salt in ("a", "a", "b")]
    assert "a" != salts[0] == salts[1] != salts[2]


def test_media_is_decoded_in_place_and_keyed_by_content(gateway):
    red, blue = (part("image", saved(disc(colour, (64, 96)))) | {"uuid": "same"} for colour in ("red", "blue"))
    reply = gateway.chat([red, text("and"), blue, {"type": "video_url", "video_url": data_url(VIDEO)}]).json()

    parts = reply["request"]["messages"][0]["content"]
    assert [item["type"] for item in parts] == ["image_url", "text", "image_url", "video_url"]
    assert len({parts[0]["uuid"], parts[2]["uuid"], "same"}) == 3
    assert reply["seen"][:2] == [[64, 96], [64, 96]]
    assert reply["seen"][2]["shape"] == [16, 64, 96, 3]


def test_the_operator_s_media_rules_apply(gateway):
    path = gateway.data_dir.parent / "my clip.mp4"
    path.write_bytes(VIDEO)
    assert gateway.chat([part("video", path.as_uri())]).status_code == 200
    with web_server(lambda _: (200, {}, VIDEO)) as server:
        assert "--allowed-media-host" in error_of(gateway.chat([part("video", server.url)]), 400)["message"]


def test_a_stream_is_framed_as_openai_frames_it(gateway):
    response = gateway.chat("say ab", stream=True)
    assert response.headers["content-type"].startswith("text/event-stream")
    *chunks, last = events(response)
    assert [json.loads(chunk)["choices"][0]["delta"].get("content") for chunk in chunks] == ["", "a", "b", None]
    assert last == "[DONE]"


def test_a_mistake_found_with_the_first_chunk_is_an_http_error(gateway):
    error_of(gateway.chat(stream=True, min_tokens=1), 400, "min_tokens")


def test_a_bug_has_the_error_shape_and_keeps_its_details_in_the_log(gateway):
    error = error_of(gateway.chat("hit a bug"), 500)
    assert json.loads(events(gateway.chat("hit a bug", stream=True))[1]) == {"error": error}
    assert "private detail" not in error["message"]
    assert "private detail" in gateway.log


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_aborts_its_request(gateway, stream):
    with abandoned_post(gateway, "/v1/chat/completions", chat_body("never finish", stream=stream)):
        eventually(lambda: gateway.running_chats() == 1)
    assert eventually(lambda: gateway.running_chats() == 0)


def test_a_dead_reasoner_answers_503_and_comes_back(gateway):
    response = gateway.chat("die")
    error_of(response, 503)
    assert "retry-after" in response.headers
    assert gateway.finished(gateway.submit())["status"] == "completed"
    assert gateway.ready().chat().status_code == 200


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        (chat_body([]), "messages[0].content"),
        (chat_body(["bare text"]), "messages[0].content[0]"),
        (chat_body([{"type": "audio"}]), "messages[0].content[0].type"),
        (chat_body([{"type": "image_url"}]), "messages[0].content[0]"),
        (chat_body([text("a"), {"type": "image_url", "image_url": {}}]), "messages[0].content[1].image_url"),
        (chat_body([part("image", b"text")]), "messages[0].content[0].image_url"),
        (chat_body([part("video", b"text")]), "messages[0].content[0].video_url"),
        ({"temprature": 1}, "temprature"),
        ({"top_k": 2**70}, "top_k"),
        ({"stop": list("abcde")}, "stop"),
        ({"n": 2, "temperature": 0}, "n"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": {}}}, "response_format.json_schema.schema"),
        ({"structured_outputs": {"choice": ["a"], "foo": 1}}, "structured_outputs.foo"),
        ({"structured_outputs": {"choice": ["a"], "regex": "a"}}, "structured_outputs"),
        ({"structured_outputs": {"regex": "a"}, "response_format": {"type": "json_object"}}, "structured_outputs"),
        ({"repetition_detection": {"max_pattern_size": 2}}, "repetition_detection"),
        ({"use_beam_search": True}, "use_beam_search"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"modalities": ["audio"]}, "modalities[0]"),
        ({"mm_processor_kwargs": {"do_resize": True}}, "mm_processor_kwargs.do_resize"),
        ({"fps": 1, "mm_processor_kwargs": {"fps": 2}}, "fps"),
        ({"fps": 1, "num_frames": 2}, "num_frames"),
        ({"model": "cosmos3"}, "model"),
    ],
)
def test_a_mistake_names_the_field(gateway, fields, param):
    error_of(gateway.http.post("/v1/chat/completions", json=chat_body("Hi") | fields), 400, param)
