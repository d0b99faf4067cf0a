"""Keeps typed text from becoming a tokenizer's control tokens, such as <|im_end|>.

A mark goes inside each one that was typed. A tokenizer looks for its control tokens first, and misses those. Its
normalizer then drops the marks, so the model gets the very characters that were typed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

# Noncharacters, which Unicode keeps for a program's own use.
MARK = "\ufdd0\ufdef"
TAG = re.compile(r"<(?=[^<>\s]{0,8}[^\W\d])[^<>\s]{1,64}>|\[/?[A-Z_]{3,32}\]")


def added_tokens(tokenizer: Any) -> dict[str, Any]:
    """Of a Transformers tokenizer, less those that are only words or white space."""
    added = getattr(tokenizer, "added_tokens_decoder", {}).values()
    return {token.content: token for token in added if token.special or TAG.fullmatch(token.content)}


def drop_marks_in(tokenizer: Any) -> None:
    """Changes a Transformers tokenizer, if it is one that has a normalizer to change."""
    from tokenizers import AddedToken, Tokenizer, normalizers  # A gateway with only remote engines lacks it.

    if not isinstance(backend := getattr(tokenizer, "backend_tokenizer", None), Tokenizer):
        return
    # These would be looked for after the marks are gone.
    late = [token.__getstate__() for token in added_tokens(tokenizer).values() if token.normalized]
    backend.add_tokens([AddedToken(**fields | {"normalized": False}) for fields in late])
    own = [] if backend.normalizer is None else [backend.normalizer]
    backend.normalizer = normalizers.Sequence([normalizers.Replace(MARK, ""), *own])


class Marker:
    def __init__(self, tokens: Iterable[str]) -> None:
        endings = defaultdict(list)
        for token in tokens:
            endings[re.escape(token[0])].append(re.escape(token[1:]))
        # Only the first character is taken, since tokens may overlap.
        self._openings = re.compile(
            "|".join(f"{first}(?={'|'.join(rest)})" for first, rest in endings.items()) or "(?!)"
        )

    def marked(self, text: str) -> str:
        return self._openings.sub(rf"\g<0>{MARK}", text)

    def marked_together(self, texts: list[str]) -> list[str]:
        """Of pieces that a template may trim and join."""
        places = [found.end() for found in self._openings.finditer(joined(texts))][::-1]
        marked, start = [], 0
        for text in texts:
            shift, cuts = len(text) - len(text.lstrip()) - start, [0]
            start += len(text.strip())
            while places and places[-1] <= start:
                cuts.append(places.pop() + shift)
            marked.append(MARK.join(text[begin:end] for begin, end in zip(cuts, [*cuts[1:], None], strict=True)))
        return marked


def joined(texts: Iterable[str]) -> str:
    return "".join(text.strip() for text in texts)
