"""msgpack with NumPy's arrays, as OpenPI's and SGLang's clients write it."""

from typing import Any

import msgpack
import numpy as np

from app.api.http.body import Fields, Limits, check_text
from engines.base.errors import InvalidInput

MSGPACK = "application/msgpack"
# Booleans, numbers and text. Anything else could hold pointers.
KINDS = "biufUS"


def pack(value: object) -> bytes:
    return bytes(msgpack.packb(value, default=_as_map))


def unpack(content: bytes, limits: Limits) -> Fields:
    try:
        fields = msgpack.unpackb(content, object_hook=_as_array)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError, msgpack.UnpackException) as error:
        cause = str(error)[:200] or type(error).__name__
        raise InvalidInput(None, f"This is not valid msgpack ({cause}). Send one map.", "invalid_msgpack") from error
    if not isinstance(fields, dict) or not all(isinstance(name, str) for name in fields):
        raise InvalidInput(None, "It should be a msgpack map, with text for its keys.", "invalid_msgpack")
    check_text(fields, limits.depth)
    return fields


def _as_map(array: np.ndarray[Any, Any]) -> dict[bytes, object]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _as_array(given: dict[Any, Any]) -> Any:
    named = {name.decode(errors="replace") if isinstance(name, bytes) else name: it for name, it in given.items()}
    if named.keys() >= {"nd", "type", "data"}:  # vLLM-Omni's own, and msgpack-numpy's.
        named |= {"__ndarray__": True, "dtype": named["type"], "shape": named["shape"] if named["nd"] else ()}
    if not named.keys() & {"__ndarray__", "__npgeneric__"}:
        return given
    if (dtype := np.dtype(named["dtype"])).kind not in KINDS:
        raise ValueError(f"an array has the dtype {dtype}")
    if "__npgeneric__" in named:
        return named["data"]
    if not (array := np.frombuffer(named["data"], dtype).reshape(named["shape"])).size and array.ndim > 1:
        raise ValueError(f"an array of shape {array.shape} is empty")
    return array
