"""The API reference. tests/browser has the page, and tests/real runs the examples on the real engines."""

import pytest

from app.api.reference.schema import models_in, prose
from tests.support.reference import operations_of, run_examples


@pytest.fixture(scope="module")
def document(gateway):
    return gateway.http.get("/openapi.json").json()


def test_every_route_parameter_reply_and_field_has_a_description(document):
    fields = {f"{it['title']}.{name}": field for it in models_in(document) for name, field in it["properties"].items()}
    assert len(fields) > 1000
    missing = {
        f"{model['title']}.{name}"
        for model in models_in(document)
        for name, field in model["properties"].items()
        if not field.get("description")
    }
    for route, operation in operations_of(document):
        parts = [operation, *operation.get("parameters", ()), *operation["responses"].values()]
        missing |= {route for part in parts if not part.get("description")}
    assert not sorted(missing)


def test_the_prose_names_nothing_that_is_gone(document):
    fields = {}
    for model in models_in(document):
        fields.setdefault(model["title"], set()).update(model["properties"])
    for section in (section for name in ("questions", "renders", "replies") for section in prose(name)):
        assert set(" ".join(section["fields"]).split()) <= set().union(*(fields[title] for title in section["of"]))
    assert prose("routes").keys() == dict(operations_of(document)).keys()


@pytest.mark.parametrize(
    ("route", "first"),
    [("videos", "prompt"), ("images/generations", "prompt"), ("chat/completions", "messages"), ("analyses", "videos")],
)
def test_the_common_fields_come_first(document, route, first):
    body = document["paths"][f"/v1/{route}"]["post"]["requestBody"]["content"]["application/json"]
    assert next(iter(body["schema"]["properties"])) == first


def test_it_has_an_introduction_and_the_key_scheme(document):
    assert "Try it out" in document["info"]["description"]
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    assert {tag["name"] for tag in document["tags"]} == {it["tags"][0] for _, it in operations_of(document)}


def test_every_example_runs_as_it_stands(gateway):
    assert len(run_examples(gateway)) == 12
