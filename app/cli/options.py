"""The flags that several commands share. Each is named after its setting."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.parsing import ENGINE_FLAGS, ENGINE_PANEL, engine_arguments
from app.config.loading import load_settings
from app.config.settings import Settings, SettingsError
from app.core.logs import configure_logging
from engines.base.arguments import spell
from engines.base.errors import StartFailed

Command = Callable[..., None]
# The first character keeps the lines as they are, since wrapping breaks a flag at its hyphens.
ENGINE_HELP = (
    "\b\nAny other flag goes to vLLM, as in --kv-cache-dtype fp8.\n"
    "With --generator- in front it goes to vLLM-Omni, as in --generator-usp 2."
)


def option(text: str, metavar: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False, rich_help_panel=panel)


def _panel(title: str, **flags: tuple[str, ...]) -> dict[str, Any]:
    """Values stay text, so that the settings check them alike wherever they come from."""
    return {name: Annotated[str | None, option(*flag, panel=title)] for name, flag in flags.items()}


COMMON = {
    "demo": Annotated[
        bool | None, typer.Option(help="Default to small models that run on a CPU. The generator renders noise.")
    ],
    "config": Annotated[Path | None, option("TOML. Default: ./cosmos-gateway.toml, if any.", "FILE")],
    "memory_check": Annotated[
        str | None, option("Refuse what the memory plan says cannot fit. Default: on.", "on|off")
    ],
}
VERBOSE = {
    "verbose": Annotated[
        bool | None, typer.Option("--verbose", "-v", help="Show the engines' own output and every request.")
    ]
}
STORAGE = _panel(
    "Storage and faults",
    data_dir=("Where jobs and files are kept, and scratch files.", "DIR"),
    database_url=("Keep jobs in PostgreSQL, which several gateways and workers can share.", "URL"),
    storage_url=("Keep files in a bucket: s3://, gs:// or az://. Its usual variables say how.", "URL"),
    drain_seconds=("How long running renders get after SIGTERM. Default: 20.", "N"),
    render_timeout_seconds=("Fail a render that makes no progress for this long. Default: 1800.", "N"),
)
REASONER = _panel(
    "Reasoner",
    reasoner=("Hub id, folder or 'none'. Default: the largest Cosmos-Reason2 that fits.", "MODEL"),
    reasoner_devices=("Its GPUs, counted from 0.", "0,1"),
    gpu_memory_utilization=("Its share of a GPU's total memory.", "0..1"),
    max_model_len=("Its context, in tokens.", "N"),
    max_num_seqs=("How many requests it answers at once.", "N"),
    chat_template=("A Jinja template in place of the model's.", "FILE"),
    fps=("Frames taken per second of a video. Default: 4.", "N"),
    vision_total_pixels=("The most pixels in an image or video, where a pair of frames counts once.", "N"),
    vision_config=("Vision options as YAML, as Cosmos-Reason1 has them.", "FILE"),
)
GENERATOR = _panel(
    "Generator",
    generator=("Hub id, folder or 'none'. Default: the largest Cosmos3 that fits, if any.", "MODEL"),
    generator_devices=("Its GPUs, counted from 0.", "0,1"),
    generator_replicas=(
        "How many workers render at once. Default: one for each spare GPU. 0 leaves it to other hosts.",
        "N",
    ),
    guardrails=("NVIDIA's safety checks. Default: on.", "on|required|off"),
    max_render_pixels=("The most width x height x frames in a job. Default: what fits.", "N"),
) | {
    "loras": Annotated[
        list[str] | None,
        option("An adapter that requests may name. Repeatable.", "NAME=MODEL", "--lora", panel="Generator"),
    ]
}
ACCELERATORS = _panel(
    ENGINE_PANEL,
    generator_cache_backend=("Lossy. Reuse work across denoising steps.", "cache_dit|sea_cache"),
    generator_quantization=("Lossy. Load the transformer in 8 bits.", "fp8"),
    generator_cfg_parallel_size=("Run the two passes of guidance on a GPU each.", "2"),
    generator_ulysses_degree=("Split a render's tokens over N GPUs.", "N"),
    generator_tensor_parallel_size=("Split the weights over N GPUs.", "N"),
) | {
    f"generator_{name}": Annotated[bool | None, option(text, "", f"--generator-{spell(name)}", panel=ENGINE_PANEL)]
    for name, text in (
        ("enable_cpu_offload", "Keep the idle one of the two towers in host memory."),
        ("enable_layerwise_offload", "Keep the layers in host memory until they run."),
        ("vae_use_tiling", "Lossy. Decode in tiles. Default: only for a render that would not fit otherwise."),
    )
}


def with_flags(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Adds the flags to a command, which reads them with `settings_of`."""
    added = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            configure_logging()
            with _reporting_errors():
                command(**{name: value for name, value in values.items() if name not in added})

        signature = inspect.signature(command)
        parameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in added.items()
        ]
        run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *parameters])  # type: ignore[attr-defined]
        run.__annotations__ = command.__annotations__ | added
        return run

    return decorate


def given_flags(context: typer.Context) -> dict[str, Any]:
    """Those that are settings, an engine's own included."""
    flags: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in context.params.items()
        if name in Settings.model_fields and value not in (None, (), [])
    }
    has_reasoner = "reasoner" in context.params and str(flags.get("reasoner", "")).lower() != "none"
    others = []
    for flag, words in context.meta[ENGINE_FLAGS]:
        # Every setting works as a flag, though --help lists only the usual ones.
        if (name := flag.replace("-", "_")) in Settings.model_fields:
            flags[name] = ",".join(words) if words else True
        else:
            others.append((flag, words))
    return flags | engine_arguments(others, "reasoner" if has_reasoner else "generator")


def settings_of(context: typer.Context, **overrides: Any) -> Settings:
    flags, config = given_flags(context), context.params["config"]
    settings = load_settings(flags | overrides, os.environ, config and Path(config))
    for role, models in (("reasoner", settings.named_reasoners()), ("generator", settings.named_generators())):
        if models == [] and (arguments := flags.get(f"{role}_args")):
            raise SettingsError(
                f"--{next(iter(arguments))} is not one of our flags, and there is no {role} to take it."
            )
    return settings


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from storage.faults import StorageUnusable

        if not isinstance(error, SettingsError | StartFailed | StorageUnusable):
            raise
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, SettingsError) else 1) from error
