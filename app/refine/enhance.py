"""Has the reasoner expand a short prompt into Cosmos3's structured one.

The reasoner fills in a schema with only what takes imagination. Times, counts and sizes come from the request.
"""

import json

from app.chat.asking import Asker, NoAnswer, stored
from app.jobs.inputs import IMAGE, video_file
from engines.generator.grid import nearest_aspect_ratio
from engines.generator.request import REFERENCE, GenerationRequest
from engines.reasoner.interface import Json, text_part

# An answer that outgrows the context is tried again with shorter fields.
SCALES = (1, 0.3, 0.08)
ANSWER_TOKENS = 4096
# Enough to see the scene by, and it leaves the context to the answer.
REFERENCE_FRAMES, REFERENCE_PIXELS = 4, 512 * 512
# The most characters in a field. All of them together stay within the generator's 4,096 tokens.
PHRASE, SENTENCE, PARAGRAPH = 80, 240, 720
SUBJECT = {
    **dict.fromkeys(("description", "appearance_details"), SENTENCE),
    **dict.fromkeys(("relationship", "location", "relative_size", "orientation", "pose"), PHRASE),
}
IN_MOTION = {"action": SENTENCE, "state_changes": SENTENCE}
PERSON = ("clothing", "expression", "gender", "age", "skin_tone_and_texture", "facial_features")
COUNTS = ("number_of_subjects", "number_of_arms", "number_of_legs")
GROUPS = {
    "lighting": ("conditions", "direction", "shadows", "illumination_effect"),
    "aesthetics": ("composition", "color_scheme", "mood_atmosphere", "patterns"),
    "cinematography": ("camera_motion", "framing", "camera_angle", "depth_of_field", "focus", "lens_focal_length"),
}
CAPTIONS = ("temporal_caption", "comprehensive_t2i_caption")
MOST_SUBJECTS, MOST_BEATS = 3, 4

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


def schema_for(request: GenerationRequest, scale: float) -> Json:
    """Every text and list is bounded, so that any model comes to an end. `scale` shortens them."""
    moves = request.num_frames > 1

    def texts(lengths: dict[str, int]) -> Json:
        return {name: {"type": "string", "maxLength": max(4, int(most * scale))} for name, most in lengths.items()}

    person = {"anyOf": [{"type": "null"}, _object(texts(dict.fromkeys(PERSON, PHRASE)))]}
    counts = {name: {"type": "integer", "minimum": int(name == COUNTS[0]), "maximum": 99} for name in COUNTS}
    subject = _object(texts(SUBJECT | (IN_MOTION if moves else {})) | {"person": person} | counts)
    fields = texts({"caption": PARAGRAPH})
    fields["subjects"] = _list(subject, 1, max(1, round(MOST_SUBJECTS * scale)))
    fields |= texts({"background_setting": 2 * SENTENCE})
    for group, names in GROUPS.items():
        fields[group] = _object(texts({name: PHRASE for name in names if moves or name != "camera_motion"}))
    fields |= texts({"style_medium": PHRASE, "artistic_style": PHRASE})
    if moves:
        beat = _object(texts({"description": SENTENCE, "key_changes": SENTENCE, "camera": PHRASE}))
        fields["beats"] = _list(beat, 1, max(1, min(_seconds(request), round(MOST_BEATS * scale))))
    if request.extra_params.generate_sound:
        fields |= texts({"audio_description": SENTENCE})
    return _object(fields)


def assemble(answer: Json, request: GenerationRequest) -> str:
    """The pipeline writes the last four fields anew, in just this form. So it renders this text unchanged."""
    scene: Json = {"subjects": [_flat(subject) for subject in answer["subjects"]]}
    scene |= {name: answer[name] for name in ("background_setting", *GROUPS, "style_medium", "artistic_style")}
    # The user's own words, so that nothing that was asked for is lost to a careless reasoner.
    scene["context"] = request.prompt.strip()
    moves = request.num_frames > 1
    if moves:
        beats = list(zip(_time_ranges(len(answer["beats"]), _seconds(request)), answer["beats"], strict=True))
        scene["actions"] = [{"time": time, "description": beat["description"]} for time, beat in beats]
        scene["text_and_signage_elements"] = []
        scene["segments"] = [
            {"segment_index": index, "time_range": time} | beat for index, (time, beat) in enumerate(beats)
        ]
        scene |= {"transitions": [], CAPTIONS[0]: answer["caption"]}
    else:
        scene |= {"text_and_signage_elements": [], CAPTIONS[1]: answer["caption"]}
    if "audio_description" in answer:
        scene["audio_description"] = answer["audio_description"]
    scene["resolution"] = {"H": request.height, "W": request.width}
    scene["aspect_ratio"] = nearest_aspect_ratio((request.width, request.height))
    if moves:
        scene |= {"duration": f"{_seconds(request)}s", "fps": float(request.fps)}
    return json.dumps(scene)


def _flat(subject: Json) -> Json:
    own = {name: value for name, value in subject.items() if name not in ("person", *COUNTS)}
    return own | (subject["person"] or dict.fromkeys(PERSON, "")) | {name: subject[name] for name in COUNTS}


def _seconds(request: GenerationRequest) -> int:
    return int(request.num_frames / request.fps)


def _time_ranges(count: int, seconds: int) -> list[str]:
    marks = ["{}:{:02}".format(*divmod(index * max(1, seconds) // count, 60)) for index in range(count + 1)]
    return [f"{marks[index]}-{marks[index + 1]}" for index in range(count)]


def _object(fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _list(item: Json, fewest: int, most: int) -> Json:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}
