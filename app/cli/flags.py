"""Makes flags of the settings, and settings of the flags that were given."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from app.cli.parsing import ENGINE_FLAGS, ENGINE_SECTION, engine_arguments
from app.config import settings
from app.config.loading import load_settings
from app.config.settings import Settings, SettingsError
from engines.base.arguments import spell

Command = Callable[..., None]
Flags = dict[str, Any]
"""Parameters as Typer wants them annotated, by name."""


def option(metavar: str, text: str, *names: str, section: str | None = None, **others: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False, rich_help_panel=section, **others)


def flags(section: str, **declared: tuple[str, ...]) -> Flags:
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
COMMON |= flags("Options", config=("FILE", "TOML. Default: ./cosmos-gateway.toml, if any."))
SERVER = _flags_of(settings.ServerSettings, "Server")
STORAGE = _flags_of(settings.StorageSettings, "Storage and faults")
REASONER = _flags_of(settings.ReasonerSettings, "Reasoner")
GENERATOR = _flags_of(settings.GeneratorSettings, "Generator") | flags(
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
    return given | engine_arguments(others, "reasoner" if has_reasoner else "generator")


def settings_of(context: typer.Context, **overrides: Any) -> Settings:
    given, config = given_settings(context), context.params["config"]
    loaded = load_settings(given | overrides, os.environ, config and Path(config))
    for role, models in (("reasoner", loaded.named_reasoners()), ("generator", loaded.named_generators())):
        if models == [] and (name := next(iter(given.get(f"{role}_args", ())), None)):
            raise SettingsError(f"--{name} is not one of our flags, and there is no {role} to take it.")
    return loaded


def adapters_of(context: typer.Context) -> Any:
    """The real machine and engines, unless whoever called the command has passed others."""
    from app.fleet.fleet import Adapters

    return context.obj or Adapters()
