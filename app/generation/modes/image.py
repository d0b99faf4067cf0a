"""Text-to-image."""

from app.generation.modes.base import Mode, given_or
from app.schemas.generation import ImageBody
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest


class TextToImage(Mode[ImageBody]):
    def resolve(self) -> GenerationRequest:
        body, defaults = self.body, self.profile.image
        if body.output_compression not in (None, 100) and body.output_format == "png":
            self.warnings.append("output_compression has no effect on png, which is lossless.")
        if body.seed is not None and body.seed + body.n > 2**63:
            raise InvalidInput("seed", "the images use seed to seed + n - 1, which must be below 2^63. Lower it.")
        output = {"output_format": body.output_format, "output_compression": given_or(body.output_compression, 100)}
        return self.request(self.size(defaults.size), defaults, None, modality="image", n=body.n, **output)
