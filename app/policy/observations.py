"""Reads what a robot's client sends, in OpenPI's layout or SGLang's, as the fields of a render and its cameras."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from app.schemas.generation import REFERENCES
from app.schemas.options import RobotOptions
from app.schemas.references import as_url
from engines.base.errors import InvalidInput
from engines.base.validation import agreed, unknown_field
from engines.generator import droid

MAX_BATCH = 64
# In any array but an image.
MAX_NUMBERS = 100_000
ONE_VIEW = ("image", "image_path", "video", "video_path", "video_url", "reference_url", *REFERENCES)
STATE = ("joint_position", "gripper_position")
RENAMED = {"task": "prompt", "action_horizon": "action_chunk_size", "use_guardrails": "guardrails"}
ENVELOPE = ("input", "parameters", "runtime", "model", "request_id", "id")

Camera = droid.Pixels | Path | str
"""Pixels, an upload or a location."""


@dataclass
class Observation:
    fields: dict[str, Any] = field(default_factory=dict)
    """As /v1/videos takes them."""
    cameras: dict[str, Camera] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def from_openpi(message: Mapping[str, Any]) -> Observation:
    """A robot sends all that it senses, so a key that the policy has no use for is no error."""
    given = _unprefixed(message)
    options = _renamed(_object(given.pop("sampling_params", None), "sampling_params"))
    observation = Observation({name: _plain(name, value) for name, value in options.items()})
    for name in STATE:
        if given.get(name) is None:
            raise InvalidInput(f"observation/{name}", "this field is required. Add it.", "missing_required_parameter")
    for name, value in given.items():
        if name in ("image", *droid.CAMERAS):
            observation.cameras[name] = _camera(f"observation/{name}", value)
        elif name in (*STATE, "prompt", "seed", *RobotOptions.model_fields):
            observation.fields[name] = agreed(name, observation.fields.get(name), _plain(name, value))
        elif name not in ("session_id", "endpoint"):
            observation.warnings.append(f"{name[:100]} has no effect on this policy.")
    return observation


def from_sglang(body: Mapping[str, Any], uploads: Mapping[str, Path]) -> list[Observation]:
    """A form, like a body with no `input`, has all of its fields at the top level."""
    body = {name: value for name, value in body.items() if value is not None}  # A browser sends its empty fields.
    if "input" in body and (stray := body.keys() - ENVELOPE):
        raise unknown_field(min(stray), ENVELOPE)
    loose = {name: value for name, value in body.items() if name == "model" or name not in ENVELOPE}
    shared = [loose, _object(body.get("parameters"), "parameters"), inputs := _object(body.get("input"), "input")]
    listed = inputs.pop("observation", None)
    batch: list[Observation] = []
    for one in listed if isinstance(listed, list) else [listed]:
        given: dict[str, Any] = dict(uploads)
        for part in (*shared, _object(one, "input.observation")):
            for name, value in _renamed(_unprefixed(part)).items():
                if name in given:
                    raise InvalidInput(name, "it is given twice. Send it once.")
                given[name] = value
        batch += _split(given)
        if len(batch) > MAX_BATCH:
            raise _too_many()
    if not batch:
        raise InvalidInput("input.observation", "the batch is empty. Send at least one.")
    return batch


def _split(given: dict[str, Any]) -> list[Observation]:
    """A list of images is a batch. A prompt or a state may then be a list of the same length."""
    views = {name: given.pop(name) for name in (*ONE_VIEW, *droid.CAMERAS) if name in given}
    if "images" in given:
        named = _unprefixed(_object(given.pop("images"), "images"))
        views |= {"image": next(iter(named.values()))} if len(named) == 1 and not views else named
    batches = {name: _cameras(name, value) for name, value in views.items()}
    if len(sizes := set(map(len, batches.values()))) > 1:
        raise InvalidInput(next(iter(batches)), "the cameras have different numbers of images. Send one of each.")
    count = sizes.pop() if sizes else 1
    fields = {
        name: _plain(name, _tensor(name, value) if name in (*STATE, "state") else value)
        for name, value in given.items()
    }
    batch = []
    for index in range(count):
        own = dict(fields)
        for name in ("prompt", "state", *STATE):
            if isinstance(values := own.get(name), list) and _has_one_for_each(name, values, count):
                own[name] = _item(name, values, index, count)
        if "state" in own:
            own |= _split_state(own.pop("state"), own)
        batch.append(Observation(own, {name: cameras[index] for name, cameras in batches.items()}))
    return batch


def _has_one_for_each(name: str, values: list[Any], count: int) -> bool:
    """Beside one image, rows of joints are a history."""
    return count > 1 or name == "prompt" or (name == "state" and len(values) == 1)


def _item(name: str, values: list[Any], index: int, count: int) -> Any:
    if name == "prompt" and len(values) == 1:
        return values[0]
    if len(values) != count:
        raise InvalidInput(name, f"it has {len(values)} entries for {count} images. Send one for each.")
    return values[index]


def _split_state(state: Any, others: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(state, list) or len(state) != droid.ACTION_WIDTH or others.keys() & STATE:
        reason = f"it should be {droid.JOINTS} joint positions and the gripper's, in place of {' and '.join(STATE)}."
        raise InvalidInput("state", reason)
    return dict(zip(STATE, (state[:-1], state[-1]), strict=True))


def _cameras(name: str, value: Any) -> list[Camera]:
    if name.startswith("video") and not isinstance(value, str | Path):
        raise InvalidInput(name, "it should be one video's upload, URL or id.")
    value = _tensor(name, value)
    is_batch = value.ndim == 4 if isinstance(value, np.ndarray) else isinstance(value, list)
    if is_batch and not 0 < len(value) <= MAX_BATCH:
        raise _too_many()
    return [_camera(name, item) for item in (value if is_batch else [value])]


def _camera(name: str, value: Any) -> Camera:
    value = _tensor(name, value)
    if isinstance(value, dict) and isinstance(encoded := value.get("b64_json") or value.get("base64"), str):
        return encoded if encoded.startswith("data:") else f"data:image/png;base64,{encoded}"
    if isinstance(value, str):
        return as_url(value)
    if isinstance(value, Path):
        return value
    if not isinstance(value, np.ndarray):
        raise InvalidInput(name, "it should be an array, a URL, or an object with b64_json.")
    if value.dtype != np.uint8 or value.ndim != 3 or value.shape[2] != 3 or not value.size:
        got = f"{value.dtype} of shape {value.shape}"
        raise InvalidInput(name, f"it should be uint8 RGB of shape (height, width, 3), and not {got}.")
    return value


def _tensor(name: str, value: Any) -> Any:
    """JSON has arrays as nested lists, which may stand under `values` beside a `shape`."""
    shape, is_image = None, name not in (*STATE, "state")
    if isinstance(value, dict) and (numbers := value.get("values", value.get("data"))) is not None:
        shape = value.get("shape")
    elif is_image and isinstance(value, list) and value and isinstance(value[0], list):
        numbers = value
    else:
        return value
    try:
        array = np.asarray(numbers, np.float64)
        array = array if shape is None else array.reshape(shape)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidInput(name, f"it is not an array ({error}).") from error
    is_bytes = is_image and array.size and np.array_equal(array, array.round().clip(0, 255))
    return array.astype(np.uint8) if is_bytes else array


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) and not (0 < value.size <= MAX_NUMBERS and value.ndim <= 3):
        raise InvalidInput(name, f"its shape is {value.shape}. Send 1 to {MAX_NUMBERS:,} numbers, in rows.")
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _object(value: Any, param: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InvalidInput(param, "it should be an object.")
    return {str(name): item for name, item in (value or {}).items() if item is not None}


def _unprefixed(given: Mapping[str, Any]) -> dict[str, Any]:
    short = {re.sub(r"^observation[/.](images?\.)?", "", str(name)): value for name, value in given.items()}
    if len(short) < len(given):
        raise InvalidInput(None, "A field is given both with and without `observation/`. Send it once.")
    return short


def _renamed(given: Mapping[str, Any]) -> dict[str, Any]:
    renamed: dict[str, Any] = {}
    for spelling, value in given.items():
        if (name := RENAMED.get(spelling, spelling)) in renamed:
            raise InvalidInput(spelling, f"it is the same as {name}. Send only one.")
        renamed[name] = value
    return renamed


def _too_many() -> InvalidInput:
    return InvalidInput("input", f"a batch has 1 to {MAX_BATCH} observations.")
