"""Text-to-image."""

import re

from app.generation.modes.base import Mode, given_or
from app.schemas.generation import ImageBody
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest

MOST_PARTIAL_IMAGES = 3


class TextToImage(Mode[ImageBody]):
    def resolve(self) -> GenerationRequest:
        body, defaults = self.body, self.profile.image
        if body.output_compression not in (None, 100) and body.output_format == "png":
            self.warnings.append("output_compression has no effect on png, which is lossless.")
        if body.seed is not None and body.seed + body.n > 2**63:
            raise InvalidInput("seed", "the images use seed to seed + n - 1, which must be below 2^63. Lower it.")
        output = {"output_format": body.output_format, "output_compression": given_or(body.output_compression, 100)}
        output["partial_images"] = self._partial_images()
        return self.request(self.size(defaults.size), defaults, None, modality="image", n=body.n, **output)

    def _partial_images(self) -> int:
        body = self.body
        if not re.fullmatch("[1-9][0-9]?", str(body.partial_images)):
            return 0
        if not body.stream or body.best_of or body.enhance_prompt:
            self.ignore(["partial_images"], "with best_of or enhance_prompt" if body.stream else "without stream")
            return 0
        if (asked := int(body.partial_images)) > MOST_PARTIAL_IMAGES:
            self.warnings.append(f"partial_images became {MOST_PARTIAL_IMAGES}, which is the most.")
        self.body = body.model_copy(update={"partial_images": None})
        return min(asked, MOST_PARTIAL_IMAGES)
