"""An operator's engine arguments: merged, checked against the engine's own parser, and read by the memory plan."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, Literal, NoReturn, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engines.base.errors import BadArgument, StartFailed
from engines.base.validation import validate

Arguments = Mapping[str, Any]
RESULT_PREFIX = "result: "


class UnknownArgument(BadArgument):
    def __init__(self, name: str, known: Collection[str]) -> None:
        nearest = get_close_matches(name, known, n=1, cutoff=0.7)
        remedy = f" Did you mean {spell(nearest[0])}?" if nearest else ""
        super().__init__(f"{spell(name)} is not one of the engine's arguments.{remedy}")
        self.name = name
        self.known = known


def spell(name: str) -> str:
    return name.replace("_", "-")


def merged(base: Arguments, top: Arguments) -> dict[str, Any]:
    """Tables merge key by key, and `top` wins."""
    result = dict(base)
    for name, value in top.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if both_tables else value
    return result


def as_flags(arguments: Arguments, prefix: str = "") -> str:
    """As they would be typed."""
    flags = (f"--{prefix}{spell(name)}" + ("" if value is True else f" {value}") for name, value in arguments.items())
    return " ".join(flags)


def options_of(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    """By each of their long names, in snake case."""
    return {
        option.removeprefix("--").replace("-", "_"): action
        for action in parser._actions
        for option in action.option_strings
        if option.startswith("--")
    }


def parse(parser: argparse.ArgumentParser, arguments: Arguments) -> argparse.Namespace:
    """Every name is one of the parser's options."""

    def refuse(message: str) -> NoReturn:
        raise BadArgument(message.removeprefix("argument --"))

    parser.error = refuse  # type: ignore[method-assign]
    options = options_of(parser)
    argv, switches = [], {}
    for name, value in arguments.items():
        action = options[name]
        if action.nargs == 0:
            if value not in (True, False):
                refuse(f"{spell(name)} is a switch. Give it no value, true or false, not {value!r}.")
            switches[action.dest] = bool(value) != (action.const is False)
        elif isinstance(value, bool):
            refuse(f"{spell(name)} needs a value, and is not a switch.")
        elif isinstance(value, list) and action.nargs in ("+", "*"):
            argv += [f"--{spell(name)}", *map(_as_text, value)]
        else:
            argv.append(f"--{spell(name)}={_as_text(value)}")
    namespace = parser.parse_args(argv)
    vars(namespace).update(switches)
    return namespace


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def check_in_subprocess(module: str, argument_sets: Sequence[Arguments], other_names: Collection[str]) -> None:
    """Keeps the engine's import out of this process. `other_names` are offered too when a name is misspelt."""
    payload = json.dumps([argument_sets, list(other_names)])
    ran = subprocess.run([sys.executable, "-P", "-m", module], input=payload, capture_output=True, text=True)
    results = [line.removeprefix(RESULT_PREFIX) for line in ran.stdout.splitlines() if line.startswith(RESULT_PREFIX)]
    if not results:
        cause = ran.stderr.strip().rpartition("\n")[2]
        raise StartFailed(f"The engine could not be asked about its arguments: {cause}")
    if problem := json.loads(results[-1]):
        raise BadArgument(problem)


def run_check(check: Callable[[Arguments], object]) -> None:
    """The other end of `check_in_subprocess`."""
    argument_sets, other_names = json.load(sys.stdin)
    problem = None
    try:
        for arguments in argument_sets:
            check(arguments)
    except UnknownArgument as error:
        problem = str(UnknownArgument(error.name, [*error.known, *other_names]))
    except BadArgument as error:
        problem = str(error)
    print(f"\n{RESULT_PREFIX}{json.dumps(problem)}", flush=True)


def _with_suffix(value: Any) -> Any:
    """As vLLM reads them: 8k is 8,000 and 8K is 8,192."""
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgKMG])", value.strip())):
        return int(Decimal(found[1]) * (1000 if found[2].islower() else 1024) ** ("kmg".index(found[2].lower()) + 1))
    return value


def _auto(value: Any) -> Any:
    return "auto" if str(value).strip().lower() in ("auto", "-1") else value


Amount = Annotated[int, Field(ge=1, le=2**50), BeforeValidator(_with_suffix)]
ContextLength = Annotated[Amount | Literal["auto"], BeforeValidator(_auto)]
Degree = Annotated[int, Field(ge=1, le=1024)]
# What loading in this format leaves of 16-bit weights. Embeddings and norms stay as they are.
QUANTISED_SHARE = {"bitsandbytes": 0.35}
EIGHT_BIT_SHARE = 0.55


class EngineArgs(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())

    dtype: str = "auto"
    tensor_parallel_size: Degree = 1
    pipeline_parallel_size: Degree = 1
    data_parallel_size: Degree = 1

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return validate(cls, {name: value for name, value in arguments.items() if value is not None})

    def _scale_as(self, method: str | None) -> float:
        if method:
            return QUANTISED_SHARE.get(method, EIGHT_BIT_SHARE)
        return 2 if self.dtype in ("float32", "float") else 1
