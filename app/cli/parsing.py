"""How a command reads its line, lists its flags and reports a mistake."""

import json
import re
from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from app.config.settings import SettingsError
from app.core.logs import configure_logging
from engines.base.arguments import merged
from engines.base.errors import StartFailed

ENGINE_FLAGS = "engine_flags"
# The flags under this heading are only listed in --help. They are read like an engine's others.
ENGINE_SECTION = "Generator accelerators"
TAKE_SEVERAL = ("--videos", "--images", "--gpu")
SHORT_NAMES = {
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-q": "--quantization",
}


class PlainCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """In sections. Rich's tables cut a long flag short on a terminal of 80 columns."""
        sections: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((parameter.metavar, parameter.help))
            elif record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def invoke(self, ctx: Any) -> None:
        configure_logging()
        try:
            super().invoke(ctx)
        except Exception as error:
            from storage.faults import StorageUnusable

            if not isinstance(error, SettingsError | StartFailed | StorageUnusable):
                raise
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(2 if isinstance(error, SettingsError) else 1) from error


class CommandWithEngineFlags(PlainCommand):
    """Takes flags as vLLM does, and leaves each that it does not know in `context.meta[ENGINE_FLAGS]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [option for option in self.get_params(ctx) if isinstance(option, TyperOption)]
        options = [option for option in options if option.rich_help_panel != ENGINE_SECTION]
        takes_value = {
            name: not option.is_flag for option in options for name in (*option.opts, *option.secondary_opts)
        }
        ours: list[str] = []
        theirs: list[tuple[str, list[str]]] = []
        words = args[::-1]
        while words:
            word = words.pop()
            name, has_value, value = word.partition("=")
            head, dot, keys = SHORT_NAMES.get(name, name).partition(".")
            name = head.replace("_", "-") + dot + keys
            values = [value] if has_value else []
            if not name.startswith("--"):
                ours.append(word)
            elif name in takes_value and name not in TAKE_SEVERAL:
                if takes_value[name] and words and not has_value:
                    values.append(words.pop())
                ours.append("=".join([name, *values]))
            else:
                while words and not re.match(r"--?[A-Za-z]", words[-1]):
                    values.append(words.pop())
                if name in TAKE_SEVERAL:
                    ours += [f"{name}={value}" for value in values or [""]]
                else:
                    theirs.append((name.removeprefix("--"), values))
        ctx.meta[ENGINE_FLAGS] = theirs
        return super().parse_args(ctx, ours)


def engine_arguments(flags: list[tuple[str, list[str]]], default_role: str) -> dict[str, dict[str, Any]]:
    """As the settings `reasoner_args` and `generator_args`. A later flag wins."""
    settings: dict[str, dict[str, Any]] = {}
    for flag, words in flags:
        prefix, _, rest = flag.partition("-")
        role, name = (prefix, rest) if prefix in ("reasoner", "generator") and rest else (default_role, flag)
        if not name.strip("."):
            raise SettingsError(f"--{flag} is not a flag.")
        argument, *keys = name.split(".")
        # A revision such as 1234567 or 1.10 is text that only looks like a number.
        values = words if argument.endswith(("revision", "token")) else list(map(_typed, words))
        value: Any = True if not values else values[0] if len(values) == 1 else values
        for key in reversed(keys):
            value = {key: value}
        settings[f"{role}_args"] = merged(settings.get(f"{role}_args", {}), {argument: value})
    return settings


def _typed(word: str) -> Any:
    if re.fullmatch(r"[1-9]\d{0,2}\.000", word):
        return word  # It may be 8 or 8,000. An engine refuses it where it wants a whole number.
    try:
        value = json.loads(word)
    except ValueError:
        return word
    return word if value is None else value
