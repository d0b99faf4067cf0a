"""The ways in which the plan makes a generator smaller, and what each costs."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from engines.memory.footprints import gib

Offload = Literal["towers", "layers"]
OFFLOAD_ARGUMENTS: dict[Offload, str] = {"towers": "enable_cpu_offload", "layers": "enable_layerwise_offload"}
# About what PCIe 4.0 x16 carries from pinned memory.
COPY_BYTES_PER_SECOND = 20e9


class Saving(NamedTuple):
    offload: Offload | None = None
    tiles: bool = False
    """Whether even the default video is decoded in tiles, which is lossy."""

    @property
    def arguments(self) -> dict[str, Any]:
        return {OFFLOAD_ARGUMENTS[self.offload]: True} if self.offload else {}

    def with_cheaper(self) -> list["Saving"]:
        """Cheapest first. One that needs no host memory has none before it that does."""
        return [saving for saving in SAVINGS[: SAVINGS.index(self) + 1] if self.offload or not saving.offload]


NO_SAVING = Saving()
LOSSLESS_SAVINGS = (NO_SAVING, Saving("towers"), Saving("layers"))
# The first leaves the most room. The second is for a host that has no memory to offload into.
LAST_SAVINGS = (Saving("layers", tiles=True), Saving(tiles=True))
SAVINGS = (*LOSSLESS_SAVINGS, *LAST_SAVINGS)


def sets_offload(arguments: Mapping[str, Any]) -> bool:
    return any("offload" in name and value for name, value in arguments.items())


def cost_of(offload: Offload, transformer_bytes: float) -> str:
    tower = transformer_bytes / 2
    if offload == "towers":
        return (
            f"It swaps its two towers of {gib(tower)} through host memory, which is lossless. "
            f"That adds about {4 * tower / COPY_BYTES_PER_SECOND:.1f} s to a render on PCIe 4.0."
        )
    return (
        f"Its layers wait in host memory, which is lossless. Copying takes {2 * tower / COPY_BYTES_PER_SECOND:.1f} s "
        "a step on PCIe 4.0: a long video's computation hides that, and an image's does not."
    )
