"""The commands that send requests: ask, generate and batch."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.flags import COMMON, REASONER, adapters_of, flags, given_settings, option, settings_of, with_flags
from app.config.settings import SettingsError
from engines.base.arguments import spell

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_CONCURRENCY = 4
# These travel with each request, so they work on a server too.
VISION_SETTINGS = {"fps", "vision_total_pixels", "vision_config"}
# In the order in which the fingerprint of a file of answers has them.
CHAT_FIELDS = ("max_tokens", "temperature", "seed", "reasoning", "timestamps")

Url = Annotated[str, typer.Option("--url", help="A running gateway.", metavar="URL")]
ApiKey = Annotated[str | None, option("KEY", "That gateway's key.", envvar="COSMOS_GATEWAY_API_KEY")]

# The request's schema has the type, the range and the default of each. Here is only what --help says.
RENDER_FIELDS = flags(
    "Options",
    negative_prompt=("TEXT", "What to avoid."),
    size=("WxH", "Such as 1280x720 or 480p."),
    seconds=("N", "The video's length."),
    frames=("N", "Its length in frames.", "--frames", "--num-frames"),
    fps=("N", "Its frame rate."),
    steps=("N", "Denoising steps.", "--steps", "--num-inference-steps"),
    guidance=("0..20", "How closely to follow.", "--guidance", "--guidance-scale"),
    quality=("draft", "A quick preview: fewer steps and a smaller size."),
    seed=("N", "Makes the render repeatable."),
    sound=("", "Add sound."),
    lora=("NAME", "An adapter that the gateway serves."),
    model=("NAME", "A served name."),
)
ACTION_FIELDS = flags(
    "Actions and transfer",
    action_mode=("MODE", "policy, forward_dynamics or inverse_dynamics."),
    domain_name=("NAME", "The embodiment, such as av."),
    action=("FILE", "Rows of numbers, as a JSON file or text."),
    control=("FILE", "A control video."),
    control_type=("TYPE", "edge, blur, depth, seg or wsm."),
)
REFINE_FIELDS = flags(
    "With the reasoner",
    enhance_prompt=("", "Rewrite the prompt first."),
    best_of=("N", "Render up to this many takes, and keep the best."),
    min_score=("0..1", "Stop at a take that scores this."),
    criteria=("TEXT", "What else to judge the takes by."),
)


@with_flags(COMMON | REASONER)
def ask(
    context: typer.Context,
    videos: Annotated[list[str] | None, option("FILE...", "Videos, as paths or URLs.")] = None,
    images: Annotated[list[str] | None, option("FILE...", "Images, as paths or URLs.")] = None,
    question: Annotated[str | None, option("TEXT", "What to ask. Takes the place of the prompt's user_prompt.")] = None,
    prompt: Annotated[Path | None, option("FILE", "YAML with system_prompt and user_prompt.")] = None,
    reasoning: Annotated[bool | None, option("", "Have the model think first.", "--reasoning")] = None,
    timestamps: Annotated[bool | None, option("", "Draw times on the frames.", "--timestamp", "--timestamps")] = None,
    max_tokens: Annotated[int | None, option("N", "The longest answer, thinking included.")] = None,
    temperature: Annotated[float | None, option("0..2", "0 gives the likeliest answer.")] = None,
    seed: Annotated[int | None, option("N", "Makes sampling repeatable.")] = None,
    window: Annotated[str | None, option("30s", "Ask about each span of this length in turn, as JSON lines.")] = None,
    overlap: Annotated[str | None, option("5s", "How much of a window the next one sees again.")] = None,
    output: Annotated[
        Path | None, option("FILE", "Write here. With --window, a second run resumes this file.", "--output", "-o")
    ] = None,
    url: Annotated[str | None, option("URL", "A running gateway. Without it, a reasoner is loaded here.")] = None,
    api_key: ApiKey = None,
    model: Annotated[str | None, option("MODEL", "A served name with --url, else the same as --reasoner.")] = None,
    verbose: Annotated[bool, option("", "Show what the model saw, and the log.", "--verbose", "-v")] = False,
    **others: Any,
) -> None:
    """Ask about videos and images. The answer goes to standard output, and all else to standard error."""
    from app.client.ask.backends import own_engine, running_gateway
    from app.client.ask.question import Question, read_prompts, request_vision
    from app.client.ask.run import Ask
    from app.client.ask.windows import Windowing

    given = given_settings(context)
    if model and given.get("reasoner", model) != model:
        raise SettingsError("--model and --reasoner name different models. Pass one.")
    model = model or given.get("reasoner")
    unusable = [*(given.keys() - VISION_SETTINGS - {"reasoner", "verbose"}), *(["config"] if others["config"] else [])]
    if url and unusable:
        name = next(iter(given[unusable[0]])) if unusable[0].endswith("_args") else unusable[0]
        raise SettingsError(f"--{spell(name)} sets up an engine, so it has no effect with --url. Remove one.")
    vision = request_vision({name: value for name, value in given.items() if name in VISION_SETTINGS})
    fields = {name: context.params[name] for name in CHAT_FIELDS}
    asked = Question(*read_prompts(prompt, question), videos or [], images or [], fields, vision, model)
    if url:
        backend = partial(running_gateway, url, api_key)
    else:
        settings = settings_of(context, reasoner=model, generator="none", aliases={}, allowed_local_media_path="/")
        backend = partial(own_engine, settings, adapters_of(context))
    Ask(asked, backend, output, verbose).run(Windowing.of(window, overlap, asked))


@with_flags(RENDER_FIELDS | ACTION_FIELDS | REFINE_FIELDS)
def generate(
    prompt: Annotated[str, typer.Argument(help="What to render.", metavar="PROMPT")],
    output: Annotated[Path, option("FILE", "An .mp4, or a .png, .jpg or .webp for an image.", "--output", "-o")],
    # These two are lists only so that a second one is refused, and not dropped.
    image: Annotated[list[str] | None, option("FILE", "The first frame, as a path, URL or id.")] = None,
    video: Annotated[list[str] | None, option("FILE", "A video to go on from, as a path, URL or id.")] = None,
    others: Annotated[list[str] | None, option("NAME=VALUE", "Any other request field. Repeatable.", "--set")] = None,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
    **fields: Any,
) -> None:
    """Render a video or an image on a running gateway. Ctrl-C cancels the job."""
    from app.client.fields import assignments
    from app.client.generate import run

    given = [*assignments(others or []), ("prompt", prompt), *fields.items()]
    given += [(name, file) for name, files in (("image", image), ("video", video)) for file in files or ()]
    # An unset shell variable would otherwise change what is rendered.
    if empty := [name for name, value in given if value == "" and name != "negative_prompt"]:
        raise SettingsError(f"{empty[0]}: it is empty. Give it a value.")
    run(given, output.expanduser(), url, api_key)


def batch(
    out: Annotated[Path, option("DIR", "The folder for the results and manifest.jsonl.", "--out", "-o")],
    file: Annotated[
        Path | None, typer.Argument(help="JSONL or CSV. Each row has a prompt or a question.", metavar="FILE")
    ] = None,
    concurrency: Annotated[
        int, option("N", f"Rows under way at once. Default: {DEFAULT_CONCURRENCY}.", min=1, max=256)
    ] = DEFAULT_CONCURRENCY,
    defaults: Annotated[list[str] | None, option("NAME=VALUE", "For rows that have none. Repeatable.", "--set")] = None,
    dry_run: Annotated[bool, option("", "Show how the rows are read, and send nothing.", "--dry-run")] = False,
    cancel: Annotated[bool, option("", "Stop the jobs that runs on this DIR have queued.", "--cancel")] = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Render or ask each row of a file on a running gateway. Run again, it does only what is missing."""
    from app.client.batch import commands
    from app.client.fields import assignments

    # The other flags may stay, so that --cancel can be added to the command as it was run.
    if cancel and dry_run:
        raise SettingsError("--cancel and --dry-run do not go together. Remove one.")
    if cancel:
        return commands.cancel(out.expanduser(), url, api_key)
    if file is None:
        raise SettingsError("Name the FILE of rows.")
    rows = commands.read(file.expanduser(), assignments(defaults or []))
    all_good = commands.preview(rows) if dry_run else commands.run(rows, out.expanduser(), concurrency, url, api_key)
    raise typer.Exit(0 if all_good else 1)
