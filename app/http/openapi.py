"""Describes the bodies that routes read themselves, which FastAPI cannot see."""

from typing import Any

from pydantic import BaseModel


def request_body(model: type[BaseModel], *, form: bool = False, upload: str | None = None) -> dict[str, Any]:
    full = model.model_json_schema()
    schema = _inline(full, full.pop("$defs", {}))
    content = {"application/json": {"schema": schema}}
    if form:
        files = {upload: {"type": "string", "format": "binary"}} if upload else {}
        content["multipart/form-data"] = {"schema": schema | {"properties": schema["properties"] | files}}
    return {"requestBody": {"required": True, "content": content}}


def upload_body(model: type[BaseModel], upload: str) -> dict[str, Any]:
    body = request_body(model, form=True, upload=upload)
    del body["requestBody"]["content"]["application/json"]
    return body


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inline(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inline(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {key: _inline(value, definitions) for key, value in node.items()}
