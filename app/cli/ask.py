from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import COMMON, REASONER, given_flags, option, settings_of, with_flags
from app.config.settings import SettingsError
from engines.base.arguments import spell

# These travel with each request, so they work on a server too.
PER_REQUEST = {"fps", "vision_total_pixels", "vision_config"}


@with_flags(COMMON, REASONER)
def ask(
    context: typer.Context,
    videos: Annotated[list[str] | None, option("Videos, as paths or URLs.", "FILE...")] = None,
    images: Annotated[list[str] | None, option("Images, as paths or URLs.", "FILE...")] = None,
    question: Annotated[str | None, option("What to ask. Takes the place of the prompt's user_prompt.", "TEXT")] = None,
    prompt: Annotated[Path | None, option("YAML with system_prompt and user_prompt.", "FILE")] = None,
    reasoning: Annotated[bool, typer.Option("--reasoning", help="Have the model think first.")] = False,
    timestamp: Annotated[bool, typer.Option("--timestamp", "--timestamps", help="Draw times on the frames.")] = False,
    max_tokens: Annotated[int | None, option("The longest answer, thinking included.", "N")] = None,
    temperature: Annotated[float | None, option("0 gives the likeliest answer.", "0..2")] = None,
    seed: Annotated[int | None, option("Makes sampling repeatable.", "N")] = None,
    window: Annotated[
        str | None, option("Ask about each stretch of this length in turn, as JSON lines.", "30s")
    ] = None,
    overlap: Annotated[str | None, option("How much of a window the next one sees again.", "5s")] = None,
    output: Annotated[
        Path | None,
        option("Write here. With --window, a second run goes on where this ends.", "FILE", "--output", "-o"),
    ] = None,
    url: Annotated[str | None, option("A running gateway. Without it, a reasoner is loaded here.", "URL")] = None,
    api_key: Annotated[
        str | None, typer.Option(help="That gateway's key.", metavar="KEY", envvar="COSMOS_GATEWAY_API_KEY")
    ] = None,
    model: Annotated[str | None, option("A served name with --url, else the same as --reasoner.", "MODEL")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show what the model saw, and the log.")] = False,
) -> None:
    """Ask about videos and images. The answer goes to standard output, and all else to standard error."""
    from app.client.ask.question import Question, read_prompts, request_vision
    from app.client.ask.run import run
    from app.client.ask.windows import Windowing

    flags = {name: value for name, value in given_flags(context).items() if name != "verbose"}
    if model and flags.get("reasoner", model) != model:
        raise SettingsError("--model and --reasoner name different models. Pass one.")
    model = model or flags.get("reasoner")
    fields = {"max_tokens": max_tokens, "temperature": temperature, "seed": seed}
    fields |= {"reasoning": reasoning or None, "timestamps": timestamp or None}
    if url:
        unusable = [*(flags.keys() - PER_REQUEST - {"reasoner"}), *(["config"] if context.params["config"] else [])]
        if unusable:
            name = next(iter(flags[unusable[0]])) if unusable[0].endswith("_args") else unusable[0]
            raise SettingsError(f"--{spell(name)} sets up an engine, so it has no effect with --url. Remove one.")
    vision = request_vision({name: value for name, value in flags.items() if name in PER_REQUEST})
    asked = Question(*read_prompts(prompt, question), videos or [], images or [], fields, vision, model)
    target = url or settings_of(context, reasoner=model, generator="none", aliases={}, allowed_local_media_path="/")
    run(
        asked,
        target,
        Windowing.of(window, overlap, asked),
        output,
        api_key=api_key,
        verbose=verbose,
        adapters=context.obj,
    )
