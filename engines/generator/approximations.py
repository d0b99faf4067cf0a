"""Names the accelerators that change what a generator renders by more than rounding."""

import os

from engines.generator.interface import GeneratorSpec
from engines.generator.knobs import GeneratorKnobs
from engines.generator.quantisation import methods_in
from engines.generator.request import GenerationRequest

# The VAE takes a frame up to this size whole.
TILE_SIDE = 256
LOSSY_ATTENTION = ("SAGE_ATTN", "FASTVIDEO_VSA", "RAINFUSION_ATTN")


def approximations(spec: GeneratorSpec, request: GenerationRequest | None = None) -> list[str]:
    """With no request, those that are on for every render."""
    knobs = GeneratorKnobs.of(spec.arguments)
    formats = [spec.stored_format] if spec.stored_format else methods_in(knobs.quantization)
    has_tiles = request is None or max(request.width, request.height) > TILE_SIDE
    is_tiled = knobs.tiles or (request is not None and spec.must_tile(request))
    return [
        *["step_caching"] * knobs.caches_steps,
        *formats,
        *["approximate_attention"] * _approximates_attention(spec),
        *["vae_tiling"] * bool(is_tiled and has_tiles),
    ]


def _approximates_attention(spec: GeneratorSpec) -> bool:
    given = [spec.arguments.get(f"diffusion_attention_{name}") for name in ("backend", "config")]
    chosen = str(given if any(given) else os.environ.get("DIFFUSION_ATTENTION_BACKEND")).upper()
    # The CPU platform has one backend, whatever is asked for.
    return spec.on_gpu and any(name in chosen for name in LOSSY_ATTENTION)
