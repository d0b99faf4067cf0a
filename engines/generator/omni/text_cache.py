"""Keeps the text tower's keys and values for recent prompts, which the stock pipeline works out anew for every seed."""

from collections.abc import Hashable
from typing import Any

import torch
from cachetools import LRUCache

from engines.generator.interface import TEXT_CACHE_BYTES

KeysAndValues = list[tuple[torch.Tensor, torch.Tensor]]


class TextCache:
    """Two hooks for the transformer. The entries lie in host memory, and so take nothing from a render."""

    def __init__(self) -> None:
        self.scope: Hashable = None
        """The owner and the adapter of the render under way."""
        self._entries: LRUCache[Hashable, KeysAndValues] = LRUCache(TEXT_CACHE_BYTES, _size_of)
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


def _size_of(layers: KeysAndValues) -> int:
    return sum(tensor.nbytes for layer in layers for tensor in layer)
