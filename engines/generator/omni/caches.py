"""Keeps what the stock pipeline works out anew for every seed. In host memory, so that it takes none from a render."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any

import torch
from cachetools import LRUCache

from engines.generator.interface import CACHE_BYTES

KeysAndValues = list[tuple[torch.Tensor, torch.Tensor]]
# The rest holds about 6,000 tokens of prompts for Nano.
LATENT_BYTES = CACHE_BYTES // 8


class TextCache:
    """The text tower's keys and values for recent prompts, as two hooks for the transformer."""

    def __init__(self) -> None:
        self.scope: Hashable = None
        """The owner and the adapter of the render under way."""
        self._entries: LRUCache[Hashable, KeysAndValues] = LRUCache(CACHE_BYTES - LATENT_BYTES, _size_of)
        self._missing: Hashable = None

    def before_forward(self, transformer: Any, _args: object, inputs: dict[str, Any]) -> None:
        self._missing = None
        if transformer.cached_kv is not None:
            return
        ids, device = inputs["text_ids"], inputs["hidden_states"].device
        key = self.scope, ids.cpu().numpy().tobytes(), int(inputs["text_mask"].sum())
        if layers := self._entries.get(key):
            transformer.cached_kv = [(keys.to(device), values.to(device)) for keys, values in layers]
        else:
            self._missing = key

    def after_forward(self, transformer: Any, *_: object) -> None:
        layers = transformer.cached_kv
        if self._missing and layers and _size_of(layers) <= self._entries.maxsize:
            # A copy, since a slice would keep all of the tensor that it was cut from.
            self._entries[self._missing] = [(k.to("cpu", copy=True), v.to("cpu", copy=True)) for k, v in layers]


class LatentCache:
    """The VAE's encodings of recent references and controls. Every rank has the same, so all encode or none."""

    def __init__(self) -> None:
        self._entries: LRUCache[Hashable, torch.Tensor] = LRUCache(LATENT_BYTES, lambda latents: latents.nbytes)

    def encoded(self, scope: Hashable, video: torch.Tensor, encode: Callable[[], torch.Tensor]) -> torch.Tensor:
        pixels = video.detach().cpu().contiguous().view(torch.uint8).numpy()
        key = scope, video.shape, video.dtype, hashlib.sha256(pixels).digest()
        if (latents := self._entries.get(key)) is None:
            latents = encode().to("cpu", copy=True)
            if latents.nbytes <= self._entries.maxsize:
                self._entries[key] = latents
        return latents.clone()


def _size_of(layers: KeysAndValues) -> int:
    return sum(tensor.nbytes for layer in layers for tensor in layer)
