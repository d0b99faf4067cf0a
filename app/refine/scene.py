"""Cosmos3's structured prompt: the schema that the reasoner fills in, and the prompt that is made of its answer.

The reasoner writes only what takes imagination. Times, counts and sizes come from the request.
"""

import json
from typing import Any

from engines.generator.grid import nearest_aspect_ratio
from engines.generator.request import GenerationRequest

Json = dict[str, Any]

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
