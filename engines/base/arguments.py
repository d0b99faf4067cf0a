"""Checks an operator's engine arguments against the engine's own parser."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

from engines.base.errors import BadArgument, StartFailed

Arguments = Mapping[str, Any]
VERDICT = "verdict: "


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
    words, switches = [], {}
    for name, value in arguments.items():
        action = options[name]
        if action.nargs == 0:
            if value not in (True, False):
                refuse(f"{spell(name)} is a switch. Give it no value, true or false, not {value!r}.")
            switches[action.dest] = bool(value) != (action.const is False)
        elif isinstance(value, bool):
            refuse(f"{spell(name)} needs a value, and is not a switch.")
        elif isinstance(value, list) and action.nargs in ("+", "*"):
            words += [f"--{spell(name)}", *map(_as_word, value)]
        else:
            words.append(f"--{spell(name)}={_as_word(value)}")
    namespace = parser.parse_args(words)
    vars(namespace).update(switches)
    return namespace


def _as_word(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def check_in_subprocess(module: str, argument_sets: Sequence[Arguments], other_names: Collection[str]) -> None:
    """Keeps the engine's import out of this process. `other_names` are offered too when a name is misspelt."""
    question = json.dumps([argument_sets, list(other_names)])
    ran = subprocess.run([sys.executable, "-P", "-m", module], input=question, capture_output=True, text=True)
    verdicts = [line.removeprefix(VERDICT) for line in ran.stdout.splitlines() if line.startswith(VERDICT)]
    if not verdicts:
        cause = ran.stderr.strip().rpartition("\n")[2]
        raise StartFailed(f"The engine could not be asked about its arguments: {cause}")
    if complaint := json.loads(verdicts[-1]):
        raise BadArgument(complaint)


def answer_check(check: Callable[[Arguments], object]) -> None:
    """The other end of `check_in_subprocess`."""
    argument_sets, other_names = json.load(sys.stdin)
    complaint = None
    try:
        for arguments in argument_sets:
            check(arguments)
    except UnknownArgument as error:
        complaint = str(UnknownArgument(error.name, [*error.known, *other_names]))
    except BadArgument as error:
        complaint = str(error)
    print(f"\n{VERDICT}{json.dumps(complaint)}", flush=True)
