"""NVIDIA's guardrails, made to say what they found and whether they ran."""

import hashlib
import logging
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from engines.base.control_tokens import Marker, added_tokens, drop_marks_in
from engines.base.errors import RenderFailed
from engines.generator.blocklist import Blocklist, unescaped

logger = logging.getLogger(__name__)

REFUSED = "content_policy_violation"
# Enough for the prompts of every refinement whose renders are mixed in the queue.
REMEMBERED_TEXTS = 10_000


class NoVerdict(Exception):
    """The text model failed, or its answer was neither safe nor unsafe."""


class SafetyChecker:
    """Takes the place of a CosmosSafetyChecker in the engine, which moves its models and gives it the frames."""

    def __init__(self, checker: Any) -> None:
        self.text_guardrail, self.video_guardrail = checker.text_guardrail, checker.video_guardrail
        self.videos_checked = 0
        self._checker = checker
        blocklist, text_model = checker.text_guardrail.models
        self._match = cached(LRUCache(REMEMBERED_TEXTS), _digest)(Blocklist(blocklist).match)
        drop_marks_in(text_model.tokenizer)
        self._marked = Marker(added_tokens(text_model.tokenizer)).marked
        # Its is_safe passes a text when this raises. A failure is not remembered.
        self._classify = cached(LRUCache(REMEMBERED_TEXTS), _digest)(text_model.extract_label_and_categories)

    def check(self, texts: dict[str, str]) -> None:
        """Raises RenderFailed for a refusal, or else NoVerdict. `texts` are by the names of their fields."""
        unchecked = []
        for name, text in texts.items():
            if found := self._match(text):
                raise _refusal(name, f'the blocklist matches "{found}"')
            try:
                is_safe, _ = self._classify(self._marked(unescaped(text)))
            except Exception:
                logger.exception("Qwen3Guard failed on the %s", name)
                unchecked.append(name)
                continue
            if not is_safe:
                raise _refusal(name, "Qwen3Guard rates it unsafe")
        if unchecked:
            raise NoVerdict(f"Qwen3Guard gave no verdict on the {' or the '.join(unchecked)}")

    def check_text_safety(self, prompt: str) -> bool:
        """The engine asks this after `check`, and could pass on no more than yes or no."""
        return True

    def check_video_safety(self, frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
        checked: NDArray[np.uint8] | None = self._checker.check_video_safety(frames)
        if checked is None:
            # The engine would deliver the frames as they were.
            raise RenderFailed(REFUSED, "The guardrails blocked what was rendered: the video filter rates it unsafe.")
        self.videos_checked += 1
        return checked


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _refusal(name: str, reason: str) -> RenderFailed:
    return RenderFailed(REFUSED, f"The guardrails blocked this {name}: {reason}. Reword it.")
