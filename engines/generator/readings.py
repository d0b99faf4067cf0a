"""The ways in which a prompt can be read. The guardrails get those, since a word can hide from them in any one."""

import json
import re
import unicodedata
from collections.abc import Iterator

JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?')
BARE_ESCAPE = re.compile(r"\\[nrt](?!\**[a-zA-Z0-9@$])")
# The keys of Cosmos3's structured prompt are nobody's choice of words, and a word list may have `facial` or `skin`.
FIELDS = frozenset(
    """
    subjects description appearance_details relationship location relative_size orientation pose action state_changes
    clothing expression gender age skin_tone_and_texture facial_features number_of_subjects number_of_arms
    number_of_legs background_setting lighting conditions direction shadows illumination_effect aesthetics composition
    color_scheme mood_atmosphere patterns cinematography camera_motion framing camera_angle depth_of_field focus
    lens_focal_length style_medium artistic_style context actions time text_and_signage_elements segments segment_index
    time_range key_changes camera transitions temporal_caption comprehensive_t2i_caption audio_description resolution
    H W aspect_ratio duration fps physical_realism
    """.split()  # noqa: SIM905
)


def passages(prompt: str) -> list[str]:
    """Of JSON, each string. Also with the accents, wide letters and invisible characters folded away."""
    written = list(_strings(prompt)) if _is_json(prompt) else [prompt]
    return list(dict.fromkeys([*written, *map(_folded, written)]))


def unescaped(prompt: str) -> str:
    """The whole prompt, with the characters that JSON's escapes stand for."""
    if _is_json(prompt):
        prompt = JSON_STRING.sub(
            lambda found: json.dumps(json.loads(found[1]), ensure_ascii=False) + (found[2] or ""), prompt
        )
    # No tokenizer takes half a surrogate pair.
    return prompt.encode(errors="replace").decode()


def _is_json(prompt: str) -> bool:
    try:
        return isinstance(json.loads(prompt), dict | list)
    except (ValueError, RecursionError):
        return False


def _strings(document: str) -> Iterator[str]:
    """From the text, since parsing would drop a key's earlier values."""
    for literal, colon in JSON_STRING.findall(document):
        meant = json.loads(literal)
        if not (colon and meant in FIELDS):
            yield meant
            # The model is given escapes, the client's or the pipeline's, and their letters can begin a word.
            yield from (BARE_ESCAPE.sub(" ", escaped[1:-1]) for escaped in (literal, json.dumps(meant)))


def _folded(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))
