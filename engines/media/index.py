"""What is kept about a video between reads: when frames are shown, and where decoding can start."""

from dataclasses import dataclass

import numpy as np
from av.packet import PacketSideData
from numpy.typing import NDArray

from engines.media.containers import NO_FRAMES, Track
from engines.media.errors import BadMedia
from engines.media.packets import UNKNOWN, PacketTable, list_packets
from engines.media.timeline import HIDDEN, REORDER_MARGIN, Timeline, build_timeline


@dataclass(frozen=True)
class Entries:
    """The packets at which decoding can start, in file order."""

    packets: NDArray[np.int64]
    first_frames: NDArray[np.int64]
    """From this frame on, nothing earlier in the file is needed. Never falls."""
    ticks: NDArray[np.int64]
    positions: NDArray[np.int64]


@dataclass(frozen=True)
class Index:
    timeline: Timeline
    entries: Entries
    first_key_frame: int
    sizes: NDArray[np.int32]
    setups: dict[int, list[PacketSideData]]

    def entry_for(self, frame: int) -> int:
        return max(0, int(np.searchsorted(self.entries.first_frames, frame, "right")) - 1)

    def setup_for(self, packet: int) -> list[PacketSideData]:
        latest = {data.data_type: data for at, setup in self.setups.items() if at <= packet for data in setup}
        return list(latest.values())


def build_index(track: Track) -> Index:
    packets = list_packets(track)
    if packets.is_hidden.all():
        raise BadMedia(NO_FRAMES)
    timeline = build_timeline(track, packets)
    keys = _key_packets(track, packets)

    # A hidden key frame leads in to the next frame that is shown.
    frames = timeline.frame_of_packet.astype(np.int64)
    is_hidden = frames == HIDDEN
    frames[is_hidden] = len(timeline.ticks)
    earliest_from_here = np.minimum.accumulate(frames[::-1])[::-1]
    first_frames = np.where(is_hidden[keys], earliest_from_here[keys], frames[keys])
    first_key_frame = int(first_frames[0])
    if timeline.is_in_file_order:
        # Frames can then be numbered only from the first P-frame after the key frame.
        first_frames += REORDER_MARGIN

    ticks = np.where(packets.dts[keys] == UNKNOWN, packets.pts[keys], packets.dts[keys])
    entries = Entries(keys, np.maximum.accumulate(first_frames), ticks, packets.positions[keys])
    return Index(timeline, entries, first_key_frame, packets.sizes.astype(np.int32), packets.setups)


def _key_packets(track: Track, packets: PacketTable) -> NDArray[np.int64]:
    is_key = packets.is_key.copy()
    # A damaged key frame loses its mark, but an MP4's own index still tells it from a start between key frames.
    listed = track.stream.index_entries
    if not is_key.any() or (track.format == "mov" and len(listed) and listed[0].is_keyframe):
        is_key[0] = True
    return np.flatnonzero(is_key)
