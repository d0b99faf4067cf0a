"""Reads packets from a chosen key frame on, numbered as in the index."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice

import av
import numpy as np

from engines.media.containers import Track, open_track
from engines.media.index import Index
from engines.media.packets import UNKNOWN
from engines.media.source import Source

# Their times can repeat or be missing, but they can be read from any packet's first byte.
BYTE_SEEK_FORMATS = ("mpegts", "h264", "hevc", "mjpeg", "jpeg_pipe")
TIME_SEEK_FORMATS = ("mov", "matroska", "avi", "flv")
# Passing over this many packets costs about as much as a seek.
NEAR_PACKETS = 32

NumberedPackets = Iterator[tuple[int, "av.Packet[av.VideoStream]"]]


class PacketCursor:
    """A seek counts only if it lands on a packet that the index knows. Otherwise packets are skipped one by one."""

    def __init__(self, source: Source, index: Index) -> None:
        self._source = source
        self._index = index
        self._opened = ExitStack()
        self._may_seek = True
        self.rewind()

    def close(self) -> None:
        self._opened.close()

    def rewind(self) -> None:
        """Opens the file again, with a new decoder: not every format can seek to its start."""
        self._opened.close()
        self.track: Track = self._opened.enter_context(open_track(self._source))
        self._packets: NumberedPackets = enumerate(self.track.packets())
        self.upcoming = 0

    def move_to(self, entry: int) -> None:
        target = int(self._index.entries.packets[entry])
        if target < self.upcoming:
            self.rewind()
        if self._may_seek and target - self.upcoming > NEAR_PACKETS and not self._seek(entry):
            self._may_seek = False
            self.rewind()
        for _ in islice(self._packets, target - self.upcoming):
            pass
        self.upcoming = target

    def __iter__(self) -> NumberedPackets:
        for number, packet in self._packets:
            if number >= len(self._index.sizes):  # The file is still being written.
                return
            self.upcoming = number + 1
            yield number, packet

    def _seek(self, entry: int) -> bool:
        entries, track = self._index.entries, self.track
        tick, position = int(entries.ticks[entry]), int(entries.positions[entry])
        try:
            if track.format in BYTE_SEEK_FORMATS and position != UNKNOWN:
                track.container.seek(position, unsupported_byte_offset=True)
            elif track.format in TIME_SEEK_FORMATS and tick != UNKNOWN:
                track.container.seek(tick, stream=track.stream)
            else:
                return True  # Nothing moved, so skipping can go on from here.
        except av.FFmpegError:
            return False
        packets = track.packets()
        landed = next((packet for packet in packets if packet.is_keyframe), None)
        if landed is None or landed.pos is None:
            return False
        fits = entries.packets[np.flatnonzero(entries.positions == landed.pos)]
        if len(fits) != 1 or fits[0] > entries.packets[entry] or self._index.sizes[fits[0]] != landed.size:
            return False
        self.upcoming = int(fits[0])
        self._packets = enumerate(chain([landed], packets), self.upcoming)
        return True
