"""vLLM's renderer of chat templates, with a tokenizer that drops our marks."""

import copy
from typing import Any

from vllm.entrypoints.chat_utils import MODALITY_PLACEHOLDERS_MAP
from vllm.renderers.hf import HfRenderer
from vllm.renderers.registry import RENDERER_REGISTRY

from engines.base.control_tokens import added_tokens, drop_marks_in
from engines.reasoner.plain_text import MARKUP, PlainText


class MarkDroppingRenderer(HfRenderer):
    def __init__(self, config: Any, tokenizer: Any) -> None:
        tokenizer = copy.deepcopy(tokenizer)  # vLLM keeps the one it gave us, for every engine of this model.
        drop_marks_in(tokenizer)
        super().__init__(config, tokenizer)


def plain_text_for(tokenizer: Any) -> PlainText:
    added = added_tokens(tokenizer)
    # A tag that is not special is one that a fine-tuned model may write. Qwen leaves some <|controls|> so, too.
    own_markup = {text for text, token in added.items() if not token.special and not text.startswith("<|")}
    return PlainText([*added, *MODALITY_PLACEHOLDERS_MAP.values()], MARKUP | own_markup)


RENDERER_REGISTRY.register("hf", __name__, MarkDroppingRenderer.__name__)
