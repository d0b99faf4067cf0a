"""Decodes the wanted frames of a video, and as few others as it can."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice

import av
from av.codec.context import ThreadType
from av.video.frame import PictureType

from engines.base.errors import BadMedia
from engines.media.containers import HIDDEN, NO_FRAMES, UNKNOWN, Index, Track, open_track
from engines.media.source import Source

MAX_B_FRAMES = 16
# Their times can repeat or be missing, but they can be read from any packet's first byte.
BYTE_SEEK_FORMATS = ("mpegts", "h264", "hevc", "mjpeg", "jpeg_pipe")
TIME_SEEK_FORMATS = ("mov", "matroska", "avi", "flv")
# Passing over this many packets costs about as much as a seek.
NEAR_PACKETS = 32

# For each decoder that is opened in this context. With 0, FFmpeg uses every core.
decoder_threads: ContextVar[int] = ContextVar("decoder_threads", default=0)

NumberedPackets = Iterator[tuple[int, "av.Packet[av.VideoStream]"]]


@dataclass(frozen=True)
class Frame:
    number: int
    image: av.VideoFrame
    pixel_shape: Fraction | None
    """As the codec gives it. A container may give another."""


class _Damaged(Exception):
    """With threads, a damaged packet takes good frames with it."""


class _FalseKeyFrame(Exception):
    """Decoding began at a packet that is marked as a key frame, and is not a whole one."""


class FrameReader:
    def __init__(self, source: Source, index: Index, *, threaded: bool = True, only: Collection[int] = ()) -> None:
        """With `only`, no other frames will be read, and those that none is built on need no decoding."""
        self._only = frozenset(only)
        self._index = index
        self._cursor = PacketCursor(source, index)
        self._threaded = threaded
        self._false_entries: set[int] = set()
        self._frames: Iterator[Frame] | None = None
        self._shown: Frame | None = None
        self._ahead: Frame | None = None

    def close(self) -> None:
        self._frames = self._shown = self._ahead = None
        self._cursor.close()

    def read(self, number: int) -> Frame:
        """That frame or, if it is lost, the one left on screen. Numbers must not fall from call to call."""
        step_back = 1
        while True:
            entry = self._index.entry_for(number)
            while entry in self._false_entries:
                entry -= 1
            try:
                return self._read_from(entry, number)
            except _Damaged:
                self._threaded = False
            except _FalseKeyFrame:
                self._false_entries.update(range(max(1, entry + 1 - step_back), entry + 1))
                step_back *= 2
            self._frames = None
            self._cursor.rewind()

    @property
    def _skips(self) -> bool:
        """Only H.264 marks such frames reliably, and only with true times is a frame known by its packet."""
        is_h264 = self._cursor.track.stream.codec_context.name == "h264"
        return bool(self._only) and self._threaded and is_h264 and not self._index.is_in_file_order

    def _read_from(self, entry: int, number: int) -> Frame:
        if self._frames is None or self._index.entry_numbers[entry] > self._cursor.upcoming:
            self._cursor.move_to(entry)
            self._frames = _in_order(self._numbered(self._images(entry)))
            self._shown = self._ahead = None
        while self._shown is None or self._shown.number < number:
            self._ahead = self._ahead or next(self._frames, None)
            if self._ahead is None and self._threaded:
                raise _Damaged  # PyAV hides an error among the last frames, and drops those behind it.
            if self._ahead is None or self._ahead.number > number:
                break
            self._shown, self._ahead = self._ahead, None
        if self._skips and (self._shown is None or self._shown.number != number):
            raise _Damaged  # The frame to show in its place may have been skipped.
        if self._shown is None and entry > 0:
            raise _FalseKeyFrame
        frame = self._shown or self._ahead
        if frame is None:
            raise BadMedia(NO_FRAMES)
        return frame

    def _images(self, entry: int) -> Iterator[av.VideoFrame]:
        """In the order shown, each with the number of its packet as its `pts`."""
        decoder = self._cursor.track.stream.codec_context
        if decoder.is_open:
            decoder.flush_buffers()
        else:
            decoder.thread_type = ThreadType.AUTO
            decoder.thread_count = decoder_threads.get() if self._threaded else 1
        start = int(self._index.entry_numbers[entry])
        skips, frame_of_packet = self._skips, self._index.frame_of_packet
        for packet in chain(self._labelled_packets(start), [None]):
            if skips and packet is not None:
                is_wanted = packet.pts == start or int(frame_of_packet[packet.pts]) in self._only
                decoder.skip_frame = "DEFAULT" if is_wanted else "NONREF"
            try:
                images = decoder.decode(packet)
            except av.FFmpegError as error:
                if self._threaded:
                    raise _Damaged from error
                if entry > 0 and packet is not None and packet.pts == start:
                    raise _FalseKeyFrame from error
                continue  # A player skips a damaged packet too.
            for image in images:
                stands_alone = (image.key_frame or image.pict_type == PictureType.I) and not image.is_corrupt
                if entry > 0 and image.pts == start and not stands_alone:
                    raise _FalseKeyFrame
                if image.pts is not None:
                    yield image

    def _labelled_packets(self, start: int) -> Iterator["av.Packet[av.VideoStream]"]:
        for number, packet in self._cursor:
            packet.pts = packet.dts = number
            if number == start:
                for data in self._index.setup_for(start):
                    packet.set_sidedata(data)
            yield packet

    def _numbered(self, images: Iterator[av.VideoFrame]) -> Iterator[Frame]:
        frame_of_packet, decoder = self._index.frame_of_packet, self._cursor.track.stream.codec_context
        recent: deque[int] = deque(maxlen=MAX_B_FRAMES)
        place = -1
        for image in images:
            packet = image.pts or 0
            if not self._index.is_in_file_order:
                place = packet
            elif image.pict_type == PictureType.B and recent:
                place += 1
            else:
                # It was stored ahead of the B-frames that were shown before it.
                place = packet + sum(other > packet for other in recent)
            recent.append(packet)
            if 0 <= place < len(frame_of_packet) and frame_of_packet[place] != HIDDEN:
                yield Frame(int(frame_of_packet[place]), image, decoder.sample_aspect_ratio)


def _in_order(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Without those whose time is damaged. One that claims to be far ahead would freeze the video until then."""
    passed, held = -1, None
    for frame in frames:
        if frame.number <= passed or (held and frame.number == held.number):
            continue
        if held and held.number < frame.number:
            passed = held.number
            yield held
        held = frame
    if held:
        yield held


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
        target = int(self._index.entry_numbers[entry])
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
        index, track = self._index, self.track
        tick, position = int(index.entry_ticks[entry]), int(index.entry_positions[entry])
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
        fits = index.entry_numbers[index.entry_positions == landed.pos]
        if len(fits) != 1 or fits[0] > index.entry_numbers[entry] or index.sizes[fits[0]] != landed.size:
            return False
        self.upcoming = int(fits[0])
        self._packets = enumerate(chain([landed], packets), self.upcoming)
        return True
