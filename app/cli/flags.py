"""How a command declares its flags, reads its line as settings, and reports a mistake."""

import inspect
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from typer.core import TyperArgument, TyperCommand, TyperOption

from app.config import settings
from app.config.loading import load_settings
from app.config.settings import Settings, SettingsError
from app.core.logs import configure_logging
from engines.base.arguments import merged, spell
from engines.base.errors import StartFailed

Command = Callable[..., None]
Flags = dict[str, Any]
"""Parameters as Typer wants them annotated, by name."""
DEFAULT_URL = "http://127.0.0.1:8000"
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


def option(metavar: str, text: str, *names: str, section: str | None = None, **others: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False, rich_help_panel=section, **others)


Url = Annotated[str, typer.Option("--url", help="A running gateway.", metavar="URL")]
ApiKey = Annotated[str | None, option("KEY", "That gateway's key.", envvar="COSMOS_GATEWAY_API_KEY")]


def _flags(section: str, **declared: tuple[str, ...]) -> Flags:
    """Each is the arguments of `option`. One with no metavar is a switch."""
    return {name: _flag(name, section, *arguments) for name, arguments in declared.items()}


def _flag(name: str, section: str, metavar: str, text: str, *names: str, repeats: bool = False) -> Any:
    """Values stay text, so that they are checked alike wherever they come from."""
    kind: Any = list[str] if repeats else str if metavar else bool
    return Annotated[kind | None, option(metavar, text, *(names or [f"--{spell(name)}"]), section=section)]


def _flags_of(group: type[BaseModel], section: str) -> Flags:
    """A group's own settings come before those that it inherits."""
    found = {}
    for name in {**group.__annotations__, **group.model_fields}:
        field = group.model_fields[name]
        listing: Any = field.json_schema_extra
        if listing:
            repeats = isinstance(field.default, list | dict)
            default = f" Default: {field.default}." if field.default and not field.default_factory else ""
            text = f"{field.description}{' Repeatable.' if repeats else default}"
            found[name] = _flag(name, section, listing["metavar"], text, *listing["names"], repeats=repeats)
    return found


COMMON = _flags_of(settings.CommonSettings, "Options")
COMMON |= _flags("Options", config=("FILE", "TOML. Default: ./cosmos-gateway.toml, if any."))
SERVER = _flags_of(settings.ServerSettings, "Server")
STORAGE = _flags_of(settings.StorageSettings, "Storage and faults")
REASONER = _flags_of(settings.ReasonerSettings, "Reasoner")
GENERATOR = _flags_of(settings.GeneratorSettings, "Generator") | _flags(
    ENGINE_SECTION,
    generator_cache_backend=("cache_dit|sea_cache", "Lossy. Reuse work across denoising steps."),
    generator_quantization=("fp8", "Lossy. Load the transformer in 8 bits."),
    generator_cfg_parallel_size=("2", "Run the two passes of guidance on a GPU each."),
    generator_ulysses_degree=("N", "Split a render's tokens over N GPUs."),
    generator_tensor_parallel_size=("N", "Split the weights over N GPUs."),
    generator_enable_cpu_offload=("", "Keep the idle one of the two towers in host memory."),
    generator_enable_layerwise_offload=("", "Keep the layers in host memory until they run."),
    generator_vae_use_tiling=("", "Lossy. Decode in tiles. Default: only for a render that would not fit otherwise."),
)
EVERY_SETTING = COMMON | SERVER | STORAGE | REASONER | GENERATOR

# The request's schema has the type, the range and the default of each. Here is only what --help says.
RENDER_FIELDS = _flags(
    "Options",
    negative_prompt=("TEXT", "What to avoid."),
    size=("WxH", "Such as 1280x720 or 480p."),
    seconds=("N", "The video's length."),
    frames=("N", "Its length in frames.", "--frames", "--num-frames"),
    fps=("N", "Its frame rate."),
    steps=("N", "Denoising steps.", "--steps", "--num-inference-steps"),
    guidance=("0..20", "How closely to follow.", "--guidance", "--guidance-scale"),
    quality=("draft", "A quick preview: fewer steps and a smaller size."),
    seed=("N", "Makes the render repeatable. -1 draws one."),
    sound=("", "Add sound."),
    lora=("NAME", "An adapter that the gateway serves."),
    model=("NAME", "A served name."),
    priority=("low|normal|high", "A higher job pauses a lower one."),
)
# In the order in which the fingerprint of a file of answers has them.
CHAT_FIELDS = _flags(
    "Options",
    max_tokens=("N", "The longest answer, thinking included."),
    temperature=("0..2", "0 gives the likeliest answer."),
    seed=("N", "Makes sampling repeatable."),
    reasoning=("", "Have the model think first."),
    timestamps=("", "Draw times on the frames.", "--timestamp", "--timestamps"),
)
ANALYSIS_FIELDS = _flags(
    "Options",
    window=("30s", "Default: the longest that keeps every sampled frame."),
    overlap=("5s", "How much of a window the next one sees again."),
    fps=("N", "Frames taken per second."),
    model=("NAME", "A served name."),
    priority=("low|normal|high", "The windows of a higher analysis go first."),
)
ACTION_FIELDS = _flags(
    "Actions and transfer",
    action_mode=("MODE", "policy, forward_dynamics or inverse_dynamics."),
    domain_name=("NAME", "The embodiment, such as av."),
    action=("FILE", "Rows of numbers, as a JSON file or text."),
    control=("FILE", "A control video."),
    control_type=("TYPE", "edge, blur, depth, seg or wsm."),
)
REFINE_FIELDS = _flags(
    "With the reasoner",
    enhance_prompt=("", "Rewrite the prompt first."),
    best_of=("N", "Render up to this many takes, and keep the best."),
    min_score=("0..1", "Stop at a take that scores this."),
    criteria=("TEXT", "What else to judge the takes by."),
)


def with_flags(added: Flags) -> Callable[[Command], Command]:
    """Puts the flags in place of a command's `**` parameter. One that the command declares itself stays its own."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        others = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in added.items()
            if name not in command.__annotations__
        ]
        command.__signature__ = inspect.Signature([*own, *others])  # type: ignore[attr-defined]
        command.__annotations__ = added | command.__annotations__
        return command

    return decorate


def given_settings(context: typer.Context) -> dict[str, Any]:
    """The flags that are settings, an engine's own included."""
    given: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in context.params.items()
        if name in Settings.model_fields and value not in (None, (), [])
    }
    has_reasoner = "reasoner" in context.params and str(given.get("reasoner", "")).lower() != "none"
    others = []
    for flag, words in context.meta[ENGINE_FLAGS]:
        # Every setting works as a flag, though --help lists only the usual ones.
        if (name := flag.replace("-", "_")) in Settings.model_fields:
            given[name] = ",".join(words) if words else True
        else:
            others.append((flag, words))
    return given | _engine_arguments(others, "reasoner" if has_reasoner else "generator")


def settings_of(context: typer.Context, **overrides: Any) -> Settings:
    given, config = given_settings(context), context.params["config"]
    loaded = load_settings(given | overrides, os.environ, config and Path(config))
    for role, models in (("reasoner", loaded.named_reasoners()), ("generator", loaded.named_generators())):
        if models == [] and (name := next(iter(given.get(f"{role}_args", ())), None)):
            raise SettingsError(f"--{name} is not one of our flags, and there is no {role} to take it.")
    return loaded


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


def _engine_arguments(flags: list[tuple[str, list[str]]], default_role: str) -> dict[str, dict[str, Any]]:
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
