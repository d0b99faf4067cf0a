import json
import random

import pytest

from tests.support.gateway import chat_body, error_of

BODIES = {
    "/v1/chat/completions": chat_body("Hi"),
    "/v1/responses": {"input": "Hi"},
    "/v1/videos": {"prompt": "a"},
    "/v1/videos/sync": {"prompt": "a"},
    "/v1/images/generations": {"prompt": "a"},
}


def test_the_reasoner_is_listed_first(gateway):
    reasoner, generator = gateway.sdk.models.list().data
    assert (reasoner.id, reasoner.max_model_len, reasoner.aliases) == ("acme/reasoner", 4096, ["gpt-4o"])
    assert (generator.id, generator.roles, generator.aliases) == (
        "acme/generator",
        ["generator"],
        ["cosmos3", "sora-2"],
    )


def test_a_model_is_found_by_its_id_or_an_alias(gateway):
    assert gateway.http.get("/v1/models/acme/reasoner").json()["id"] == "acme/reasoner"
    assert gateway.sdk.models.retrieve("acme/reasoner").id == "acme/reasoner"
    assert gateway.sdk.models.retrieve("cosmos3").id == "acme/generator"


@pytest.mark.parametrize("route", BODIES)
def test_every_route_takes_a_name_in_any_case(gateway, route):
    name = "ACME/Reasoner-reasoner" if route in ("/v1/chat/completions", "/v1/responses") else "ACME/Generator"
    assert gateway.http.post(route, json=BODIES[route] | {"model": name}).status_code == 200
    assert gateway.sdk.models.retrieve(name).id == name.lower().removesuffix("-reasoner")
    assert gateway.http.get("/v1/health/ready", params={"model": name}).status_code == 200


def test_an_unknown_model_is_a_404_that_lists_those_served(gateway):
    responses = [gateway.http.post(route, json=body | {"model": "nope"}) for route, body in BODIES.items()]
    responses += [gateway.http.get("/v1/models/nope"), gateway.http.get("/v1/health/ready?model=nope")]
    for response in responses:
        assert "acme/reasoner, acme/generator" in error_of(response, 404, "model")["message"]


def test_nim_s_liveness_probe_is_answered(gateway):
    assert gateway.http.get("/v1/health/live").json() == gateway.http.get("/health").json()


def test_routing_errors_have_the_error_shape(gateway):
    error_of(gateway.http.get("/v1/nothing"), 404)
    error_of(gateway.http.put("/v1/videos"), 405)


@pytest.mark.parametrize("route", BODIES)
def test_an_unreadable_body_is_a_400(gateway, route):
    bodies = [b"", b"{", b"[]", b"null", b"\xff\xfe\xfa", b'{"prompt": NaN}', b'{"prompt": "\\ud800"}', b"[" * 99_999]
    types = ["application/json", "multipart/form-data", "multipart/form-data; boundary=x", "text/plain"]
    for content_type in [*types, "application/x-www-form-urlencoded"]:
        for body in bodies:
            error_of(gateway.http.post(route, content=body, headers={"Content-Type": content_type}), 400)


@pytest.mark.parametrize("declared", [True, False])
def test_a_body_over_the_limit_is_a_413(gateway, declared):
    body = b" " * 3_000_001
    response = gateway.http.post("/v1/videos", content=body if declared else iter([body]))
    assert "max_request_bytes" in error_of(response, 413)["message"]


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/responses", "/v1/videos", "/v1/images/generations"])
def test_no_value_of_any_documented_field_is_a_500(gateway, route):
    operation = gateway.http.get("/openapi.json").json()["paths"][route]["post"]
    names = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
    values = [True, -1, 0, 1e308, 10**400, "", "\x00", "\N{SUPERSCRIPT TWO}", [], [[]], [None], {}, {"": {}}]
    draw = random.Random(0)
    for name in names:
        for value in draw.sample(values, 3):
            response = gateway.http.post(route, content=json.dumps(BODIES[route] | {name: value}))
            assert response.status_code in (200, 400, 404), (name, value, response.text)
