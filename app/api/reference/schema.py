"""Makes the OpenAPI schema into a reference: with its prose, its examples, and the common fields first.

The prose is in the YAML files beside this one, so that it reads as one text and the request's types stay short.
"""

import base64
import io
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

import yaml
from PIL import Image, ImageDraw

from app.api.http.openapi import Schema
from app.jobs.service import IDEMPOTENCY_KEY, MAX_KEY_LENGTH

JSON, FORM = "application/json", "multipart/form-data"
SIDE, FRAMES = 64, 9


def prose(name: str) -> Any:
    return yaml.safe_load(files(__package__).joinpath(f"{name}.yaml").read_text(encoding="utf-8"))


def described(generate: Callable[[], Schema]) -> Schema:
    document, general, routes = generate(), prose("general"), prose("routes")
    sections = [section for name in ("questions", "renders", "replies") for section in prose(name)]
    for model in models_in(document):
        _describe_fields(model, [section["fields"] for section in sections if model["title"] in section["of"]])
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _describe_route(operation, routes[f"{method.upper()} {path}"], general)
    document["info"]["description"] = general["introduction"]
    document["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": general["key"]}
    }
    tags = [{"name": name, "description": text} for name, text in general["tags"].items()]
    return document | {"tags": tags, "security": [{"key": []}, {}]}


def models_in(node: Any) -> Iterator[Schema]:
    """Every object that has fields, at any depth."""
    if isinstance(node, dict) and "properties" in node and isinstance(node.get("title"), str):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from models_in(child)


def _describe_fields(model: Schema, sections: list[dict[str, str | None]]) -> None:
    """A section gives its fields their order. One that has no text there has its own."""
    fields, listed = model["properties"], dict[str, Schema]()
    for names, text in (entry for section in sections for entry in section.items()):
        for name in names.split():
            if name in fields and name not in listed:
                listed[name] = fields[name] | ({"description": text} if text else {})
    model["properties"] = listed | {name: field for name, field in fields.items() if name not in listed}


def _describe_route(operation: Schema, route: Schema, general: Schema) -> None:
    operation["summary"] = route["summary"]
    if route.get("idempotent"):
        header = {"name": IDEMPOTENCY_KEY, "in": "header", "schema": {"type": "string", "maxLength": MAX_KEY_LENGTH}}
        operation.setdefault("parameters", []).append(header)
    for parameter in operation.get("parameters", ()):
        parameter["description"] = parameter["schema"].get("description") or general["parameters"][parameter["name"]]
        if parameter.get("style") == "deepObject":
            parameter["example"] = {}  # Or else Swagger UI makes one up.
    for status, reply in operation["responses"].items():
        reply["description"] = route["reply"] if status == "200" else general["errors"][status]
        # FastAPI takes every reply for JSON.
        reply["content"] = {kind: body for kind, body in reply["content"].items() if body != {"schema": {}}}
    if bodies := operation.get("requestBody", {}).get("content"):
        example = {name: _with_media(value) for name, value in route["example"].items()}
        if JSON in bodies:
            bodies[JSON]["example"] = example
        if FORM in bodies:
            bodies[FORM]["schema"] = _short_form(bodies[FORM]["schema"], route.get("form", example), general["form"])


def _short_form(model: Schema, example: Schema, text: str) -> Schema:
    """Swagger UI would show a box for each of a hundred fields, and send a made-up value in it."""
    fields = {
        name: field if field.get("format") == "binary" else _with_example(field, example[name])
        for name, field in model["properties"].items()
        if name in example or field.get("format") == "binary"
    }
    required = [name for name in model.get("required", ()) if name in fields]
    return {"title": model["title"], "description": text, "type": "object", "properties": fields, "required": required}


def _with_example(field: Schema, value: Any) -> Schema:
    """Swagger UI prefers a default to an example."""
    return {key: part for key, part in field.items() if key != "default"} | {"example": value}


def _with_media(value: Any) -> Any:
    """An example carries its own image or video, so that it needs no file and no internet."""
    if isinstance(value, dict):
        return {name: _with_media(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_media, value))
    if value not in ("$image", "$video"):
        return value
    frames = [Image.new("P", (SIDE, SIDE), "white") for _ in range(FRAMES if value == "$video" else 1)]
    for number, frame in enumerate(frames):
        ImageDraw.Draw(frame).rectangle((4 + 4 * number, 22, 24 + 4 * number, 42), "red")
    frames[0].save(content := io.BytesIO(), "gif", save_all=True, append_images=frames[1:], duration=100)
    return f"data:image/gif;base64,{base64.b64encode(content.getvalue()).decode()}"
