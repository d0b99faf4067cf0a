"""Fetches and measures what a video request names, and cuts from it what the render takes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from app.generation.draft import Cut, Reference
from app.generation.options import Options, merged_options, param_of
from app.generation.resolve import Materials, Purpose, Resolved
from app.jobs.inputs import IMAGE, SOURCE, video_file
from app.media.reader import Fetch, MediaReader, media_errors_for
from app.schemas.generation import REFERENCES, VideoBody
from app.schemas.options import ActionOptions
from engines.base.errors import BadMedia, InvalidInput
from engines.base.validation import given_twice, validate
from engines.generator.request import CONTROL_TYPES
from engines.media.conditioning import cropped, write_lossless
from engines.media.encode import encode_image
from engines.media.items import open_media, open_video
from engines.media.sound import has_sound
from engines.media.source import Source, open_source

MAX_ACTION_FILE_BYTES = 32 * 2**20


class Gatherer:
    """For one request."""

    def __init__(self, body: VideoBody, uploads: Mapping[str, Path], reader: MediaReader, fetch: Fetch) -> None:
        self._body = body
        self._uploads = uploads
        self._reader = reader
        self._fetch = fetch

    async def gather(self, purpose: Purpose) -> Materials:
        options = merged_options(self._body)
        await self._read_action(options)
        controls = await self._controls(options)
        names = [name for name in ("video", *REFERENCES) if self._given(name) is not None]
        if purpose != "create" and "video" not in names:
            raise InvalidInput("video", "send the source, as a file or as its id.", "missing_required_parameter")
        if len(names) > 1:
            raise InvalidInput(names[1], f"Cosmos3 starts from one reference, and {names[0]} is given too. Send one.")
        reference = await self._open(names[0], self._given(names[0])) if names else None
        materials = Materials(options, reference, controls, purpose)
        if reference and purpose != "create":
            with media_errors_for(reference.param):
                return replace(materials, has_sound=await self._reader.run(partial(has_sound, reference.source)))
        return materials

    def _given(self, name: str) -> Path | str | None:
        named = getattr(self._body, name, None)
        return named.location if named else self._uploads.get(name)

    async def _controls(self, options: Options) -> dict[str, Reference]:
        kind, given = self._body.control_type, self._given("control_reference")
        if kind is None and given is not None:
            raise InvalidInput("control_type", f"say what control_reference is: {', '.join(CONTROL_TYPES)}.")
        if kind:
            options.setdefault(kind, {})
        controls: dict[str, Reference] = {}
        for name in (name for name in CONTROL_TYPES if name in options):
            path = options[name].pop("control_path", None)
            if name == kind and given is not None:
                if path is not None:
                    raise given_twice("control_reference")
                controls[name] = await self._open("control_reference", given)
            elif path is not None:
                controls[name] = await self._open(param_of(self._body, name), _as_url(path))
        return controls

    async def _read_action(self, options: Options) -> None:
        path, upload = options.pop("action_path", None), self._uploads.get("action")
        if sum(given is not None for given in (path, upload, options.get("action"))) > 1:
            raise given_twice("action")
        if path is None and upload is None:
            return
        with media_errors_for("action" if path is None else param_of(self._body, "action_path")):
            source = await self._fetch(_as_url(path)) if upload is None else upload
            options["action"] = await self._reader.run(partial(_parse_action, source))

    async def _open(self, param: str, given: Path | str | None) -> Reference:
        opener = open_video if param == "video" else partial(open_media, prefer_image=param in REFERENCES[:3])
        with media_errors_for(param):
            source = await self._fetch(given) if isinstance(given, str) else given or b""
            return Reference(param, source, await self._reader.open(partial(opener, source)))


def cut_files(resolved: Resolved, folder: Path) -> dict[str, Source]:
    """The job's input files, by name. Adds to its warnings, and blocks."""
    layout, files = resolved.layout, {}
    if layout.image:
        files[IMAGE] = _image(layout.image)
    for name, cut in layout.videos.items():
        files[video_file(name)] = path = folder / name
        _write_video(cut, path, resolved.warnings)
    if layout.extension:
        files[SOURCE] = (layout.image or next(iter(layout.videos.values()))).reference.source
    return files


def _write_video(cut: Cut, path: Path, warnings: list[str]) -> None:
    param = cut.reference.param
    with media_errors_for(param):
        frames = cropped(
            cut.reference.footage, cut.positions, cut.size, lambda text: warnings.append(f"{param}: {text}")
        )
        write_lossless(frames, cut.size, path)


def _image(cut: Cut) -> Source:
    """Whole, since the engine scales an image itself."""
    footage = cut.reference.footage
    with media_errors_for(cut.reference.param):
        return encode_image(Image.fromarray(footage.read(cut.positions, footage.size).frames[0]), "png")


def _parse_action(source: Source) -> list[list[float]] | None:
    with open_source(source) as file:
        content = file.read(MAX_ACTION_FILE_BYTES + 1)
    if len(content) > MAX_ACTION_FILE_BYTES:
        raise BadMedia(f"the file is over {MAX_ACTION_FILE_BYTES:,} bytes. Send only the actions of this render.")
    return validate(ActionOptions, {"action": content}).action


def _as_url(location: str) -> str:
    """vLLM-Omni's clients give paths on the server."""
    return f"file://{quote(location)}" if location.startswith("/") else location
