"""What is asked of a loop, as its job stores it."""

from pydantic import BaseModel, ConfigDict


class Loop(BaseModel):
    """A stored format: add fields with defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reasoner: str
    enhance_prompt: bool = False
    best_of: int | None = None
    min_score: float | None = None
    criteria: str | None = None
