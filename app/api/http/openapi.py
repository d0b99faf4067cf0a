"""Describes the bodies that routes read themselves, which FastAPI cannot see."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel


def request_body(model: type[BaseModel], *, form: bool = False, uploads: Collection[str] = ()) -> dict[str, Any]:
    full = model.model_json_schema()
    schema = _inline(full, full.pop("$defs", {}))
    content = {"application/json": {"schema": schema}}
    if form:
        files = {name: {"type": "string", "format": "binary"} for name in uploads}
        content["multipart/form-data"] = {"schema": schema | {"properties": schema["properties"] | files}}
    return {"requestBody": {"required": True, "content": content}}


def upload_body(model: type[BaseModel], upload: str) -> dict[str, Any]:
    body = request_body(model, form=True, uploads=[upload])
    del body["requestBody"]["content"]["application/json"]
    return body


def query_parameters(model: type[BaseModel]) -> dict[str, Any]:
    properties = model.model_json_schema()["properties"]
    styles = {name: "deepObject" if schema.get("type") == "object" else "form" for name, schema in properties.items()}
    return {
        "parameters": [
            {"name": name, "in": "query", "schema": properties[name], "style": styles[name]} for name in styles
        ]
    }


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inline(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inline(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {key: _inline(value, definitions) for key, value in node.items()}
