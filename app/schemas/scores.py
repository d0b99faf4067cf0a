"""What POST /v1/scores accepts."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from app.schemas.fields import Prompt
from app.schemas.generation import Criteria
from app.schemas.references import Reference
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel

MEDIA = ("video", "image")


class ScoreBody(StrictModel):
    video: Reference | None = Field(None, description="What to score: an upload, a URL or an id.")
    image: Reference | None = Field(None, description="The same, for an image.")
    prompt: Prompt = Field("", description="What it should show.")
    criteria: Criteria | None = Field(None, description="Your own question, to which Yes is the good answer.")
    model: str | None = Field(None, description="The reasoner that judges. Default: the first.")

    def media(self, uploads: Mapping[str, Path]) -> tuple[str, Path | str]:
        """Its field, and its upload or location."""
        sent: dict[str, Path | str] = {name: it.location for name in MEDIA if (it := getattr(self, name))}
        if not (sent := sent | dict(uploads)):
            raise InvalidInput("video", "send the video or the image to score.", "missing_required_parameter")
        if len(sent) > 1:
            raise InvalidInput("image", "a request scores one thing, and video is given too. Send one.")
        return sent.popitem()
