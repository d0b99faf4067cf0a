"""Describes the bodies that routes read themselves, which FastAPI cannot see."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]


def request_body(model: type[BaseModel], uploads: Collection[str] | None = None, *, json: bool = True) -> Schema:
    """With `uploads`, it may be a form, in which those fields take a file."""
    full = model.model_json_schema()
    schema = _inline(full, full.pop("$defs", {}))
    content = {"application/json": {"schema": schema}} if json else {}
    if uploads is not None:
        files = {name: {"type": "string", "format": "binary", "description": "An upload."} for name in uploads}
        content["multipart/form-data"] = {"schema": schema | {"properties": schema["properties"] | files}}
    return {"requestBody": {"required": True, "content": content}}


def query_parameters(model: type[BaseModel]) -> Schema:
    properties = model.model_json_schema()["properties"]
    listed = [{"name": name, "in": "query", "schema": schema} for name, schema in properties.items()]
    styles = ("deepObject" if schema.get("type") == "object" else "form" for schema in properties.values())
    return {"parameters": [parameter | {"style": style} for parameter, style in zip(listed, styles, strict=True)]}


def _inline(node: Any, definitions: Schema) -> Any:
    if isinstance(node, list):
        return [_inline(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        own = {key: value for key, value in node.items() if key != "$ref"}
        return _inline(definitions[node["$ref"].rpartition("/")[2]] | own, definitions)
    return {key: _inline(value, definitions) for key, value in node.items()}
