"""Has the reasoner expand a short prompt into a structured one."""

import json

from app.jobs.inputs import IMAGE, video_file
from app.refine.asking import Asker, NoAnswer, stored
from app.refine.scene import Json, assemble, schema_for
from engines.generator.request import REFERENCE, GenerationRequest
from engines.reasoner.interface import text_part

# An answer that outgrows the context is tried again with shorter fields.
SCALES = (1, 0.3, 0.08)
ANSWER_TOKENS = 4096
# Enough to see the scene by, and it leaves the context to the answer.
REFERENCE_FRAMES, REFERENCE_PIXELS = 4, 512 * 512

INSTRUCTIONS = """\
You plan {what} for a generator that simulates the physical world. Expand the request into JSON.
Keep everything that it asks for, and add only concrete, visible detail that fits it. All must obey physics.
- caption: the whole {noun} in one paragraph{order}.
- subjects: the main things or beings. person is null unless the subject is a human.
- Then the background, lighting, look and camera, each in a few words. Be realistic unless another style is asked for.\
"""
BEATS = "\n- beats: what happens, in order, in stretches of equal length. One continuous shot, at natural speed."
SOUND = "\n- audio_description: what is heard."


async def enhance(asker: Asker, job_id: str, request: GenerationRequest, detail: float) -> str:
    """Raises NoAnswer, or what a chat does."""
    content = [*_reference(job_id, request), text_part(f"{_instructions(request)}\n\nRequest: {request.prompt}")]
    for scale in SCALES:
        choice = await asker.ask(
            content,
            structured_outputs={"json": schema_for(request, scale * detail)},
            max_tokens=ANSWER_TOKENS,
            temperature=0.6,
            seed=request.seed,
        )
        if choice["finish_reason"] != "length":
            try:
                return assemble(json.loads(choice["message"]["content"]), request)
            except (ValueError, KeyError, TypeError) as error:
                raise NoAnswer("its answer does not keep to the schema") from error
    raise NoAnswer("its context has no room for a structured prompt. Shorten the prompt, or raise --max-model-len")


def _instructions(request: GenerationRequest) -> str:
    if request.num_frames == 1:
        return INSTRUCTIONS.format(what=f"a {request.size} picture", noun="picture", order="")
    what = f"a {request.size} video of {request.num_frames / request.fps:.3g} seconds at {request.fps:g} fps"
    sound = SOUND if request.extra_params.generate_sound else ""
    return INSTRUCTIONS.format(what=what, noun="video", order=", from start to end") + BEATS + sound


def _reference(job_id: str, request: GenerationRequest) -> list[Json]:
    if request.has_reference:
        image = stored("image", f"{job_id}/{IMAGE}", max_pixels=REFERENCE_PIXELS)
        return [image, text_part("The video begins with this picture. Describe what it really shows.\n")]
    if not request.videos:
        return []
    name = REFERENCE if REFERENCE in request.videos else request.videos[0]
    video = stored("video", f"{job_id}/{video_file(name)}", num_frames=REFERENCE_FRAMES, max_pixels=REFERENCE_PIXELS)
    if request.controls:
        guide = "clip" if name == REFERENCE else f"{name} map"
        return [video, text_part(f"The video has the layout and the motion of this {guide}, and the request's look.\n")]
    return [video, text_part("The video goes on from these frames. Describe what they really show.\n")]
