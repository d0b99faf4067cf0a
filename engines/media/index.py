"""What is kept about a video between reads: when frames are shown, and where decoding can start."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from av.packet import PacketSideData
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.containers import NO_FRAMES, UNKNOWN, PacketTable, Track, list_packets

ASSUMED_RATE = 25
# Their clock restarts wherever recordings were joined.
JOINABLE_FORMATS = ("mpegts", "mpeg", "ogg")
CLOCK_JUMP_SECONDS = 10
# They store no presentation times. FFmpeg's guesses at them go wrong around B-frames.
DECODE_TIME_FORMATS = ("avi", "asf")
# Two of the longest runs of B-frames. No frame is stored further from its place.
REORDER_MARGIN = 32
HIDDEN = -1


@dataclass(frozen=True)
class Timeline:
    ticks: NDArray[np.int64]
    """When each frame comes on screen, strictly rising. A frame's number is its place here."""
    end: int
    """When the last frame leaves."""
    frame_of_packet: NDArray[np.int32]
    is_in_file_order: bool
    """The times are right, but only decoding shows which packet has which."""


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


def build_timeline(track: Track, packets: PacketTable) -> Timeline:
    stream = track.stream
    tick = float(stream.time_base or 1)
    usual_duration = max(1, round(1 / (tick * float(stream.guessed_rate or ASSUMED_RATE))))
    durations = np.where(packets.durations > 0, packets.durations, usual_duration)
    longest_gap = round(CLOCK_JUMP_SECONDS / tick)

    stamps = packets.pts
    if track.format in DECODE_TIME_FORMATS:
        # A frame is shown when it leaves the decoder, which holds a few back.
        held = stream.codec_context.reorder_depth
        stamps = _filled_in(np.append(packets.dts, np.full(held, UNKNOWN)), np.pad(durations, (0, held), "edge"))[held:]
    elif (stamps == UNKNOWN).any():
        stamps = _filled_in(packets.dts, durations)
    if track.format in JOINABLE_FORMATS:
        stamps = _joined_up(stamps, packets.dts, durations, longest_gap)
    if 2 * len(np.unique(stamps)) < len(stamps):  # The clock stands still.
        stamps = np.cumsum(durations) - durations

    is_shown = ~packets.is_hidden
    is_shown[is_shown] = ~_far_ahead(stamps[is_shown], longest_gap)
    ticks, frames = np.unique(stamps[is_shown], return_inverse=True)
    frame_of_packet = np.full(len(stamps), HIDDEN, np.int32)
    frame_of_packet[is_shown] = frames
    last = int(np.argmax(frame_of_packet))
    end = _stated_end(track, packets, int(ticks[-1])) or int(ticks[-1] + durations[last])
    is_in_file_order = stream.codec_context.has_b_frames and bool((np.diff(stamps) >= 0).all())
    return Timeline(ticks, end, frame_of_packet, is_in_file_order)


def _filled_in(stamps: NDArray[np.int64], durations: NDArray[np.int64]) -> NDArray[np.int64]:
    """A packet with no time follows straight on from the one before."""
    elapsed = np.cumsum(durations) - durations
    known = np.flatnonzero(stamps != UNKNOWN)
    if not len(known):
        return elapsed
    anchors = known[np.maximum(np.searchsorted(known, np.arange(len(stamps)), "right") - 1, 0)]
    return np.asarray(stamps[anchors] + elapsed - elapsed[anchors], np.int64)


def _joined_up(
    stamps: NDArray[np.int64], dts: NDArray[np.int64], durations: NDArray[np.int64], longest_gap: int
) -> NDArray[np.int64]:
    """Each recording starts as the one before ends."""
    clock = _filled_in(dts, durations)
    steps = np.diff(clock)
    starts = np.flatnonzero((steps < 0) | (steps > longest_gap + durations[:-1])) + 1
    joined = stamps.copy()
    for (before, _), (start, stop) in pairwise(pairwise([0, *starts, len(stamps)])):
        last = before + np.argmax(joined[before:start])
        joined[start:stop] += joined[last] + durations[last] - joined[start:stop].min()
    return joined


def _far_ahead(stamps: NDArray[np.int64], longest_gap: int) -> NDArray[np.bool_]:
    """Which times are damaged: one could make a short video hours long. No frame is stored that early."""
    later = np.maximum(stamps[REORDER_MARGIN:-1], stamps[REORDER_MARGIN + 1 :])
    return np.pad(stamps[: len(later)] - later > longest_gap, (0, len(stamps) - len(later)))


def _stated_end(track: Track, packets: PacketTable, last_tick: int) -> int | None:
    """MP4 durations are in decoding order, so the last frame's own is only in the length of the track."""
    stream = track.stream
    is_whole = stream.frames == len(packets.sizes)
    if track.format != "mov" or not is_whole or stream.start_time is None or not stream.duration:
        return None
    end = stream.start_time + stream.duration
    return end if end > last_tick else None
