from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import option, with_flags

DEFAULT_URL = "http://127.0.0.1:8000"
ACTIONS = "Actions and transfer"
LOOP = "With the reasoner"

Url = Annotated[str, typer.Option("--url", help="A running gateway.", metavar="URL")]
ApiKey = Annotated[str | None, typer.Option(help="That gateway's key.", metavar="KEY", envvar="COSMOS_GATEWAY_API_KEY")]


@with_flags()
def generate(
    context: typer.Context,
    prompt: Annotated[str, typer.Argument(help="What to render.", metavar="PROMPT", show_default=False)],
    output: Annotated[Path, option("An .mp4, or a .png, .jpg or .webp for an image.", "FILE", "--output", "-o")],
    image: Annotated[list[str] | None, option("The first frame, as a path, URL or id.", "FILE")] = None,
    video: Annotated[list[str] | None, option("A video to go on from, as a path, URL or id.", "FILE")] = None,
    negative_prompt: Annotated[str | None, option("What to avoid.", "TEXT")] = None,
    size: Annotated[str | None, option("Such as 1280x720 or 480p.", "WxH")] = None,
    seconds: Annotated[str | None, option("The video's length.", "N")] = None,
    frames: Annotated[str | None, option("Its length in frames.", "N", "--frames", "--num-frames")] = None,
    fps: Annotated[str | None, option("Its frame rate.", "N")] = None,
    steps: Annotated[str | None, option("Denoising steps.", "N", "--steps", "--num-inference-steps")] = None,
    guidance: Annotated[str | None, option("How closely to follow.", "0..20", "--guidance", "--guidance-scale")] = None,
    quality: Annotated[str | None, option("A quick preview: fewer steps and a smaller size.", "draft")] = None,
    seed: Annotated[str | None, option("Makes the render repeatable.", "N")] = None,
    sound: Annotated[bool | None, typer.Option("--sound", help="Add sound.")] = None,
    lora: Annotated[str | None, option("An adapter that the gateway serves.", "NAME")] = None,
    model: Annotated[str | None, option("A served name.", "NAME")] = None,
    action_mode: Annotated[
        str | None, option("policy, forward_dynamics or inverse_dynamics.", "MODE", panel=ACTIONS)
    ] = None,
    domain_name: Annotated[str | None, option("The embodiment, such as av.", "NAME", panel=ACTIONS)] = None,
    action: Annotated[str | None, option("Rows of numbers, as a JSON file or text.", "FILE", panel=ACTIONS)] = None,
    control: Annotated[str | None, option("A control video.", "FILE", panel=ACTIONS)] = None,
    control_type: Annotated[str | None, option("edge, blur, depth, seg or wsm.", "TYPE", panel=ACTIONS)] = None,
    enhance_prompt: Annotated[
        bool | None, typer.Option("--enhance-prompt", help="Rewrite the prompt first.", rich_help_panel=LOOP)
    ] = None,
    best_of: Annotated[str | None, option("Render up to this many takes, and keep the best.", "N", panel=LOOP)] = None,
    min_score: Annotated[str | None, option("Stop at a take that scores this.", "0..1", panel=LOOP)] = None,
    criteria: Annotated[str | None, option("What else to judge the takes by.", "TEXT", panel=LOOP)] = None,
    others: Annotated[list[str] | None, option("Any other request field. Repeatable.", "NAME=VALUE", "--set")] = None,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Render a video or an image on a running gateway. Ctrl-C cancels the job."""
    from app.client.fields import assignments
    from app.client.generate import run
    from app.config.settings import SettingsError

    given = assignments(others or [])
    for name, value in context.params.items():
        if name not in ("output", "others", "url", "api_key"):
            # --image and --video are lists only so that a second one is refused, and not dropped.
            given += [(name, item) for item in (value if isinstance(value, list | tuple) else [value])]
    # An unset shell variable would otherwise change what is rendered.
    if empty := [name for name, value in given if value == "" and name != "negative_prompt"]:
        raise SettingsError(f"{empty[0]}: it is empty. Give it a value.")
    run(given, output.expanduser(), url, api_key)
