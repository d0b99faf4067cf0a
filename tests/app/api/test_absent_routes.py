import re
from pathlib import Path

import openai
import pytest

from app.api.routes.absent import SEE_DOCS, instead_of
from tests.support.gateway import error_of


def test_every_route_of_openai_s_sdk_is_served_or_has_advice(gateway):
    def shape(path):
        return re.sub(r"\{.*?\}", "x", path)

    sources = Path(openai.__file__).with_name("resources").rglob("*.py")
    paths = {f"/v1{shape(path)}" for source in sources for path in re.findall(r'"(/[a-z][\w/{}]+)', source.read_text())}
    served = {shape(path) for path in gateway.http.get("/openapi.json").json()["paths"]}
    served |= {"/v1/images/edits", "/v1/images/variations"}  # They refuse with a reason of their own.
    assert len(paths) > 100
    assert [path for path in sorted(paths - served) if instead_of(path) == SEE_DOCS] == []


@pytest.mark.parametrize(
    ("route", "advice"),
    [
        ("POST /v1/conversations", "previous_response_id"),
        ("POST /v1/responses/resp_1/cancel", "Close that"),
        ("POST /v1/responses/compact", "summary"),
        ("POST /v1/responses/input_tokens", "usage"),
        ("GET /v1/chat/completions", "/v1/responses"),
        ("POST /v1/embeddings", "vLLM server"),
        ("POST /v1/infer", "/v1/videos/sync"),
        ("GET /v1/metadata", "/v1/models"),
        ("POST /tokenize", "return_token_ids"),
        ("POST /chat/completions", "base URL"),
        ("GET /v1/v1/models", "Use /v1/models"),
        ("GET /v1/inferno", "/docs"),
    ],
)
def test_an_absent_route_says_what_to_use(gateway, route, advice):
    response = gateway.http.request(*route.split())
    assert advice in error_of(response, 405 if "allow" in response.headers else 404)["message"]
