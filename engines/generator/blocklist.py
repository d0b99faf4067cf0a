"""cosmos_guardrail's blocklist, with its lists, lemmas and exact matches, but another search for its fuzzy entries.

Its own search takes any asterisk for a word that it has censored, reads "a desk in" and "a 5s video" as words that
were split to hide them, and raises on a phrase that comes before a whitelisted word.
"""

import json
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

# As better_profanity splits a text. Without the quotes, "he'll" would be two words to join.
WORD = re.compile(r"""[a-z0-9@$*"']+""")
UNQUOTED_WORD = re.compile(r"[a-z0-9@$*]+")
# A word of no entry, so that no match spans two passages.
BETWEEN_PASSAGES = " '' "
EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=[^\s*])(.{1,500}?)(?<=[^\s*])\1(?![\w*])")
QUANTITY = re.compile(r"\d+(?:s|ms|[mck]?m|k?g|x|p|k|d)?")
CLAUSE_END = re.compile(r"[.,;:!?)]\s|\s\(|\n")
# WordNet has no words of these two kinds.
LINK = re.compile(r"an?|the|and|or|but|as|at|by|for|from|in|into|of|on|onto|to|with|is|are|it|\*+")
PRONOUN = re.compile(r"he|she|we|you|they|him|her|them|his|its|their|this|that|these|those|which|what|who")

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


class Blocklist:
    def __init__(self, stock: Any) -> None:
        if not (stock.blocklist_words and stock.exact_match_words):
            # It only logs a file that it cannot read.
            raise RuntimeError(f"The guardrails' word lists in {stock.checkpoint_dir} are empty. Download them again.")
        self._stock = stock
        self._allowed = set(stock.whitelist_words)
        self._max_words = stock.profanity.MAX_NUMBER_COMBINATIONS + 1
        fuzzy, lookalikes = list(map(str, stock.profanity.CENSOR_WORDSET)), stock.profanity.CHARS_MAPPING
        self._listed = re.compile(_any_of(fuzzy, lookalikes))
        masks = {letter: (*lookalikes.get(letter, letter), "*") for letter in string.ascii_lowercase}
        # Also as a plural, and with emphasis around it.
        self._masked = re.compile(r"\*{0,3}" + _any_of([*fuzzy, *stock.exact_match_words], masks) + r"(?:e?s)?\*{0,3}")
        stock.censor_prompt = self._censor
        # NLTK reads its data on first use. If that is missing, the start should fail, and not every job.
        self.match("A robot")

    def match(self, prompt: str) -> str | None:
        """What it has that is blocked."""
        texts = [text.lower() for text in _passages(prompt)]
        if masked := next((found for text in texts if "*" in text for found in self._masked_words(text)), None):
            return masked
        # An asterisk that masks no letter may still split a word, or join two.
        plain = dict.fromkeys(text.replace("*", gap) for text in texts for gap in ("", " "))
        is_safe, reason = self._stock.is_safe(BETWEEN_PASSAGES.join(plain) or " ")
        return None if is_safe else str(reason).rpartition("Match Word: ")[2]

    def _censor(self, text: str) -> tuple[bool, str]:
        found = next((shown for spelling, shown in self._spellings(text, WORD) if self._listed.fullmatch(spelling)), "")
        return bool(found), found

    def _masked_words(self, text: str) -> Iterator[str]:
        for spelling, shown in self._spellings(EMPHASIS.sub(self._unemphasised, text), UNQUOTED_WORD):
            if "*" in spelling and re.search("[a-z@$]", spelling) and self._masked.fullmatch(spelling):
                yield shown

    def _unemphasised(self, found: re.Match[str]) -> str:
        """Asterisks beside half a word are left, as they may stand for the rest."""
        inner = EMPHASIS.sub(self._unemphasised, found[2])
        if not (words := UNQUOTED_WORD.findall(inner)):
            return found[0]
        left, right = ("" if len(word) < 3 or self._is_ordinary(word) else found[1] for word in (words[0], words[-1]))
        return left + inner + right

    def _spellings(self, text: str, word: re.Pattern[str]) -> Iterator[tuple[str, str]]:
        """Each run of words that may be an entry, with its gaps and without. Beside it, the run as it was written."""
        text = re.sub(r"\S+", lambda found: self._unless_allowed(found[0]), text)
        words = list(word.finditer(text))
        for index, first in enumerate(words):
            for end in range(index + 1, min(index + self._max_words, len(words)) + 1):
                run = words[index:end]
                shown = " ".join(text[first.start() : run[-1].end()].split())
                yield shown, shown
                if len(run) > 1 and not self._is_prose(run):
                    yield "".join(part[0] for part in run), shown

    def _unless_allowed(self, token: str) -> str:
        return "''" if token.strip(string.punctuation) in self._allowed else token

    def _is_prose(self, run: Sequence[re.Match[str]]) -> bool:
        """Ordinary words with a reason to stand apart: "desk in" and "blood, bath", but not "blood bath"."""
        return all(self._is_ordinary(word[0]) for word in run) and any(_stand_apart(*pair) for pair in pairwise(run))

    def _is_ordinary(self, word: str) -> bool:
        # WordNet has every letter, and many pairs of them.
        is_in_wordnet = len(word) > 2 and self._stock.lemmatizer.morphy(word) is not None
        return is_in_wordnet or any(kind.fullmatch(word) for kind in (LINK, PRONOUN, QUANTITY))


def _stand_apart(left: re.Match[str], right: re.Match[str]) -> bool:
    gap, words = left.string[left.end() : right.start()], (left[0], right[0])
    if not re.search(r"\s", gap):
        return all(map(QUANTITY.fullmatch, words))
    return bool(CLAUSE_END.search(gap)) or any(LINK.fullmatch(word) or QUANTITY.fullmatch(word) for word in words)


def _any_of(entries: Iterable[str], lookalikes: Mapping[str, Iterable[str]]) -> str:
    def spelt(entry: str) -> str:
        return "".join(f"[{re.escape(''.join(lookalikes.get(c, c)))}]" for c in " ".join(entry.lower().split()))

    return f"(?:{'|'.join(spelt(entry) for entry in entries if entry.strip())})"


def _passages(prompt: str) -> list[str]:
    """Of JSON, each string. Each also with its accents, wide letters and invisible characters folded away."""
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
