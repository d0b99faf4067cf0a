"""What an analysis asks, as its job stores it, and the chat request for one window."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from app.analysis.windows import SHORTEST_STEP, is_too_short
from app.schemas.analyses import FORMATS, AnalysisBody
from app.schemas.chat import ChatBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.reasoner.interface import Json, text_part

# For a video that is open already.
OPENED: Json = {"video_url": "opened"}
# They could cut an answer short, or leave no way to write it.
NOT_WITH_FIND = (*FORMATS, "allowed_token_ids", "bad_words", "stop", "stop_token_ids", "min_tokens", "ignore_eos")


def check_options(body: AnalysisBody) -> None:
    """Those that need neither the videos nor a server."""
    if bool(body.question) == bool(body.find):
        raise InvalidInput("find" if body.find else "question", "send either a question or events to find.")
    if body.window is not None and is_too_short(body.window, body.overlap):
        raise InvalidInput("window", f"it should be at least {SHORTEST_STEP} s longer than overlap.")
    if body.find and (unusable := [name for name in NOT_WITH_FIND if name in body.chat_options()]):
        raise InvalidInput(unusable[0], "find sets the answer's form itself. Remove it, or send a question.")


class AnalysisRequest(BaseModel):
    """A stored format: add fields with defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    video_count: int
    is_live: bool
    question: str | None
    find: list[str] | None
    system_prompt: str
    window: float | None
    overlap: float
    chat: dict[str, Any]
    """The options for each question, under chat's names."""
    reached_at: str
    """How its client reached the gateway, for the URLs in webhooks."""

    @property
    def answer_schema(self) -> Json | None:
        """None unless an answer is JSON."""
        form, own = (self.chat.get(name, {}) for name in FORMATS)
        if self.find or form.get("type") == "json_object" or own.get("json_object"):
            return {}
        schema: Json | None = form.get("json_schema", {}).get("schema", own.get("json"))
        return schema

    def chat_body(self, text: str, video: Json | None = OPENED, instruction: str = "", **options: Any) -> ChatBody:
        """`video` has the fields of its part. `instruction` follows the system prompt, and `options` are defaults."""
        system = "\n\n".join(filter(None, (self.system_prompt, instruction)))
        parts = [*([{"type": "video_url", **video}] if video else []), text_part(text)]
        messages = [*([{"role": "system", "content": system}] if system else []), {"role": "user", "content": parts}]
        return validate(ChatBody, options | self.chat | {"messages": messages, "stream": True})
