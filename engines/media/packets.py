"""Lists a track's packets in one pass, without decoding them."""

from array import array
from dataclasses import dataclass

import numpy as np
from av.packet import PacketSideData, PktSideDataT
from numpy.typing import NDArray

from engines.media.containers import Track

UNKNOWN = np.iinfo(np.int64).min
# Sent once, and needed for every frame from there on.
SETUP_DATA: tuple[PktSideDataT, ...] = ("new_extradata", "palette")


@dataclass(frozen=True)
class PacketTable:
    """Columns in file order. A packet's number is its row."""

    pts: NDArray[np.int64]
    dts: NDArray[np.int64]
    durations: NDArray[np.int64]
    positions: NDArray[np.int64]
    sizes: NDArray[np.int64]
    is_key: NDArray[np.bool_]
    is_hidden: NDArray[np.bool_]
    """Cut by an edit list, though other frames may be built on it."""
    setups: dict[int, list[PacketSideData]]


def list_packets(track: Track) -> PacketTable:
    cells = array("q")
    setups = {}
    for number, packet in enumerate(track.packets()):
        pts, dts, position, is_key = packet.pts, packet.dts, packet.pos, packet.is_keyframe
        cells.extend(
            (
                UNKNOWN if pts is None else pts,
                UNKNOWN if dts is None else dts,
                packet.duration or 0,
                UNKNOWN if position is None else position,
                packet.size,
                is_key,
                packet.is_discard,
            )
        )
        if is_key and (setup := [packet.get_sidedata(name) for name in SETUP_DATA if packet.has_sidedata(name)]):
            setups[number] = setup
    columns = np.frombuffer(cells, np.int64).reshape(-1, 7).T
    return PacketTable(
        columns[0], columns[1], columns[2], columns[3], columns[4], columns[5] > 0, columns[6] > 0, setups
    )
