"""One render, from the command line to a file."""

import asyncio
import os
import secrets
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

from app.client.fields import named
from app.client.gateway import Gateway, Json, RequestFailed, Unreachable, run_command
from app.client.output import bar_of, progress_bars, require_writable, say
from app.client.renders import Render, Renderer, actions_beside, numbered
from app.config.settings import SettingsError, as_settings_error

IMAGE_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}


def run(given: list[tuple[str, Any]], output: Path, url: str, key: str | None) -> None:
    image_format = IMAGE_FORMATS.get(output.suffix.lower())
    if not image_format and output.suffix.lower() != ".mp4":
        raise SettingsError(f"--output should end in .mp4, or in .png, .jpg or .webp for an image, but got {output}.")
    with as_settings_error():
        fields = named([*given, ("output_format", image_format)])
        render = Render("image" if image_format else "video", fields, Path())
    for target in numbered(output, render.count):
        require_writable(target)
        if target.resolve() in [path.resolve() for path in render.files.values()]:
            raise SettingsError(f"{target} is an input too, and would be lost. Choose another --output.")
    result = run_command(url, key, partial(_render, render, output))
    if render.kind == "video" and not result["action"] and actions_beside(output).exists():
        say(f"Warning: {actions_beside(output)} is from an earlier render. This one has no actions.")
    for image in result.get("pictures", [result]):
        if image["revised_prompt"]:
            say(f"Revised prompt: {image['revised_prompt']}")
        say(f"Seed {image['seed']}" + ("" if image["score"] is None else f", score {image['score']:.2f}"))
    sys.stdout.buffer.writelines(os.fsencode(path) + b"\n" for path in result["files"])


async def _render(render: Render, output: Path, gateway: Gateway) -> Json:
    run_id, bars = secrets.token_hex(16), progress_bars()
    bar = bars.add_task(output.name, total=None, detail="")
    job: Json = {}
    say_once = cache(say)

    def show(latest: Json) -> None:
        job.update(latest)
        say_once(f"Queued {job['id']}. Ctrl-C cancels it.")
        for warning in job["warnings"]:
            say_once(f"Warning: {warning}")
        bars.update(bar, **bar_of(job))

    await gateway.models()
    renderer = Renderer(gateway, run_id)
    try:
        with bars:
            # With no key, an image's job ends with its connection, however this process dies.
            result = await renderer.render(render, output, run_id if render.kind == "video" else None, show)
    except asyncio.CancelledError:
        say(await _cancel(renderer, job) if render.kind == "video" else "Cancelled.")
        raise
    except (Unreachable, OSError):
        if job:
            say(f"The job is kept. Its video will be at {gateway.url}/v1/videos/{job['id']}/content")
        raise
    for warning in result["warnings"]:
        say_once(f"Warning: {warning}")
    return result


async def _cancel(renderer: Renderer, job: Json) -> str:
    try:
        stopped = await renderer.cancel()
    except RequestFailed as error:
        return f"Could not cancel {job.get('id', 'the job')}, which may still run. {error}"
    if job and not stopped:
        return f"{job['id']} had already ended, and stays on the gateway."
    return f"Cancelled {stopped[0]}." if stopped else "Cancelled."
