"""A render's saved state in the blob store: a checksum, a line of JSON with its origin, and the model's part."""

import asyncio
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from engines.generator.engine_args import GeneratorArgs
from engines.generator.interface import Generator, GeneratorSpec, approximations
from engines.generator.request import GenerationRequest
from storage.blobs import BlobStore

DIGEST_BYTES = 32


class Unusable(Exception):
    """Its text goes on from "the saved state "."""


@dataclass(frozen=True)
class SavedState:
    """Of one output of a job."""

    blobs: BlobStore
    key: str
    generator: Generator
    spec: GeneratorSpec
    request: GenerationRequest
    seed: int

    async def put(self, file: Path, steps: int) -> None:
        await self.blobs.put(self.key, await asyncio.to_thread(self._sealed, file, steps))

    async def get(self, file: Path) -> int:
        """Writes the model's part to the file, and returns its steps. Raises Unusable."""
        try:
            stored = await self.blobs.read(self.key)
        except FileNotFoundError:
            raise Unusable("is no longer in the blob store") from None
        return await asyncio.to_thread(self._unseal, stored, file)

    @property
    def _origin(self) -> dict[str, str]:
        """All that must be the same for a render to go on, by the names that a warning has for them."""
        lora, accelerators = self.request.lora, GeneratorArgs.of(self.spec.arguments).model_dump_json()
        return {
            "checkpoint": self.generator.revision,
            "adapter": self.generator.adapter_revisions[lora.name] if lora else "",
            "engine version": self.generator.version,
            "set of accelerators": f"{accelerators} {approximations(self.spec)} {self.spec.on_gpu}",
            "seed": str(self.seed),
        }

    def _sealed(self, file: Path, steps: int) -> bytes:
        body = json.dumps({"steps": steps, "origin": self._origin}).encode() + b"\n" + file.read_bytes()
        return hashlib.sha256(body).digest() + body

    def _unseal(self, stored: bytes, file: Path) -> int:
        digest, body = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        if hashlib.sha256(body).digest() != digest:
            raise Unusable("is damaged")
        line, _, state = body.partition(b"\n")
        header = json.loads(line)
        if differing := [name for name, value in self._origin.items() if header["origin"].get(name) != value]:
            raise Unusable(f"is from another {' and '.join(differing)}")
        file.write_bytes(state)
        return int(header["steps"])
