"""Field types that take values as people and forms write them."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)

from engines.generator.grid import SIDE_STEP

MAX_SIDE = 4096
RANDOM_SEED = -1
MAX_PROMPT_CHARACTERS = 200_000
NAMED_SIZES = {"256p": "320x192", "480p": "832x480", "720p": "1280x720", "1080p": "1920x1080"}
SECONDS_IN = {"d": 86400, "h": 3600, "min": 60, "m": 60, "sec": 1, "s": 1, "ms": 0.001}


class Record(BaseModel):
    """What a list pages through."""

    id: str


def either_separator(text: str, remedy: str = "Write a whole number without either.") -> str:
    return f"{text} could have a decimal or a thousands separator. {remedy}"


def not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, but got {json.dumps(value)}.")
    return value


def _number(value: Any, read: Callable[[Any], Any]) -> Any:
    if not isinstance(value, str):
        return read(not_a_boolean(value))
    text = value.strip()
    # Not through a float, which would change a seed's last digits.
    if re.fullmatch(r"\d{1,30}(\.\d{0,30})?[eE]\+?\d{1,2}", text) and (exact := Decimal(text)) == int(exact):
        return read(int(exact))
    number = read(value)
    # pydantic reads 10.000 as a whole ten, also where ten thousand would do.
    if isinstance(number, int) and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.000", text):
        try:
            read(1000 * number)
        except ValidationError:
            return number
        raise ValueError(either_separator(text))
    return number


def _with_all_its_digits(value: Any) -> Any:
    if isinstance(value, float) and abs(value) >= 2**53:
        raise ValueError(f"{value!r} may have lost its last digits. Write it with no point or exponent.")
    return value


def drawn(seed: int = RANDOM_SEED) -> int:
    return secrets.randbits(31) if seed == RANDOM_SEED else seed


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def parse_json_text(value: Any) -> Any:
    """A form can only carry an object as text."""
    if not isinstance(value, str | bytes):
        return value
    try:
        parsed = json.loads(value)
        json.dumps(parsed, ensure_ascii=False).encode()  # Fails on half a surrogate pair.
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid JSON ({error}). Write it with double quotes and no trailing commas.") from error
    return parsed


def text_as(key: str) -> BeforeValidator:
    """Takes a bare string for an object that holds it under `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def as_numbers(value: Any) -> Any:
    """Takes 3, "3, 4" and "[3, 4]" for a list."""
    if isinstance(value, str):
        return value.strip().strip("[]()").split(",")
    return [value] if isinstance(value, int) else value


@dataclass(frozen=True)
class _Refusal(BeforeValidator):
    reason: str = ""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(schema) | {"description": f"Refused: {self.reason}"}


def refused(reason: str, unless: tuple[object, ...] = ()) -> BeforeValidator:
    """For a field that clients send and that cannot be honoured. `unless` has the values that ask for nothing."""

    def refuse(value: Any) -> None:
        if value not in unless:
            raise ValueError(reason)

    return _Refusal(refuse, reason=reason)


def _parse_rate(value: Any) -> Any:
    """Takes "24 fps" and "30000/1001"."""
    text = value.strip().lower().removesuffix("fps") if isinstance(value, str) else ""
    if found := re.fullmatch(r"(\d{1,9}) ?/ ?([1-9]\d{0,8}) ?", text):
        return int(found[1]) / int(found[2])
    return text or value


def _parse_size(value: Any) -> tuple[int, int] | None:
    text = str(value).strip().lower()
    text = NAMED_SIZES.get(text, text).strip("[]()").removesuffix("px").strip()
    if text == "auto":
        return None
    match = re.fullmatch(r"(\d{1,9})\s*(?:[x*,\N{MULTIPLICATION SIGN}]|by)\s*(\d{1,9})", text)
    if match is None:
        raise ValueError(f"should be WIDTHxHEIGHT, such as 1280x720, but got {text[:40]!r}.")
    width, height = int(match[1]), int(match[2])
    if min(width, height) < SIDE_STEP or max(width, height) > MAX_SIDE:
        raise ValueError(f"each side should be from {SIDE_STEP} to {MAX_SIDE}, but got {width}x{height}.")
    return width, height


def _parse_seconds(value: Any) -> Any:
    """Takes 90, "90s", "1.5m", "1m30s" and "01:30"."""
    text = value.strip().lower() if isinstance(value, str) else ""
    if re.fullmatch(r"\d+(:[0-5]?\d){1,2}(\.\d+)?", text):
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
    amount = r"(\d+(?:\.\d*)?|\.\d+) ?(d|h|min|ms|m|sec|s) ?"
    if re.fullmatch(f"(?:{amount})+", text):
        return sum(float(number) * SECONDS_IN[unit] for number, unit in re.findall(amount, text))
    return value


def _structured_prompt(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict) else value


Numeric = WrapValidator(_number)
LowerCase = BeforeValidator(_lower_case)
JsonText = BeforeValidator(parse_json_text)

Priority = Annotated[Literal["low", "normal", "high"], LowerCase]
Boolean = Annotated[bool, LowerCase]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS), BeforeValidator(_structured_prompt)]
Fps = Annotated[float, Field(ge=1, le=240), Numeric, BeforeValidator(_parse_rate)]
SourceFps = Annotated[float, Field(ge=0.001, le=10_000), Numeric, BeforeValidator(_parse_rate)]
Count = Annotated[int, Field(ge=1, le=2**31), Numeric]
Positive = Annotated[float, Field(gt=0, le=2**31), Numeric]
Seconds = Annotated[float, Field(ge=0, le=2**31), Numeric, BeforeValidator(_parse_seconds)]
Side = Annotated[int, Field(ge=SIDE_STEP, le=MAX_SIDE), Numeric]
Seed = Annotated[int, Field(ge=-(2**63), lt=2**63), Numeric, BeforeValidator(_with_all_its_digits)]
Steps = Annotated[int, Field(ge=1, le=200), Numeric]
Size = Annotated[
    tuple[int, int] | None,
    BeforeValidator(_parse_size),
    WithJsonSchema({"type": "string", "examples": ["1280x720", "auto"]}),
]
