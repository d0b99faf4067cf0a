"""What a file tells without being decoded: its video track, the packets, and an index of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise

import av
import numpy as np
from av.container import InputContainer
from av.packet import PacketSideData, PktSideDataT
from av.stream import Discard, Disposition
from numpy.typing import NDArray

from engines.base.errors import BadMedia
from engines.media.source import MAX_PIXELS, TOO_LARGE, FileType, Source, file_type, open_source

# No playlists or concat scripts: they would make FFmpeg open other files.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,gif,apng,flv,live_flv,ogg,asf,dhav,mxf,dv,ivf,yuv4mpegpipe"
# Frames with no container, and so with no times.
RAW_JPEG = ("mjpeg", "jpeg_pipe", "mpjpeg")
RAW_FORMATS = (*RAW_JPEG, "h264", "hevc", "m4v", "mpegvideo", "obu")
MAX_READ_ERRORS_IN_A_ROW = 100

IS_AN_IMAGE = "this is an image, not a video. Send it as an image."
ONLY_SOUND = "this file has sound but no video. Send a file with a video track."
NO_FRAMES = (
    f"no frame of this video can be decoded: it is damaged, cut off, encrypted or over {MAX_PIXELS:,} pixels a frame. "
    "Encode it again and resend it."
)
REFUSALS = {
    FileType.EMPTY: "the file is empty. Check the upload, and send the video again.",
    FileType.HEIC: IS_AN_IMAGE,
    FileType.JPEG: IS_AN_IMAGE,
    FileType.WEBP: IS_AN_IMAGE,
    FileType.IMAGE: IS_AN_IMAGE,
    FileType.SOUND: ONLY_SOUND,
    FileType.MP4: (
        "this MP4 or MOV video has no readable index, as when a recording or an upload is cut off. "
        "Send the whole file, or export it again."
    ),
    FileType.VIDEO: "this video's header is damaged or cut off. Send the whole file, or export it again.",
    FileType.UNKNOWN: "this is not a video. Send MP4, MOV, MKV, WebM, AVI, TS or GIF.",
}

ASSUMED_RATE = 25
# Their clock restarts wherever recordings were joined.
JOINABLE_FORMATS = ("mpegts", "mpeg", "ogg", "dhav")
CLOCK_JUMP_SECONDS = 10
# Segments of one recording overlap by less than this.
JITTER_SECONDS = 1
# A longer jump ahead is taken for another recording's clock, and not for a loss of signal.
LONGEST_GAP_SECONDS = 3600
# They store no presentation times. FFmpeg's guesses at them go wrong around B-frames.
DECODE_TIME_FORMATS = ("avi", "asf")
# Two of the longest runs of B-frames. No frame is stored further from its place.
REORDER_MARGIN = 32
HIDDEN = -1
UNKNOWN = np.iinfo(np.int64).min
# A hidden packet is cut by an edit list or coded as invisible, though other frames may be built on it.
PACKET = np.dtype(
    [(name, np.int64) for name in ("pts", "dts", "position", "duration", "size")]
    + [("is_key", bool), ("is_hidden", bool)]
)
# Sent once, and needed for every frame from there on.
SETUP_DATA: tuple[PktSideDataT, ...] = ("new_extradata", "palette")

Packets = NDArray[np.void]
"""Of type PACKET, in file order. A packet's number is its row."""


@dataclass(frozen=True)
class Track:
    container: InputContainer
    stream: av.VideoStream
    format: str

    @property
    def rivals(self) -> int:
        """How many other video tracks there are, such as a dashcam's rear view."""
        others = (stream for stream in self.container.streams.video if stream is not self.stream)
        return sum(stream.frames != 1 and not stream.disposition & Disposition.attached_pic for stream in others)

    def packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        """From the current position, past any damage."""
        errors = 0
        while errors < MAX_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self.container.demux(self.stream):
                    if packet.size:
                        errors = 0
                        yield packet
                return
            except av.FFmpegError:
                errors += 1
            except IndexError:  # PyAV's way to end a file in which new tracks turned up.
                return


@contextmanager
def open_track(source: Source) -> Iterator[Track]:
    kind = file_type(source)
    with ExitStack() as stack:
        try:
            container = av.open(
                stack.enter_context(open_source(source)),
                "r",
                options={"max_pixels": str(MAX_PIXELS)},
                container_options={"format_whitelist": ",".join((CONTAINERS, *RAW_FORMATS))},
                metadata_errors="ignore",
            )
        except (av.FFmpegError, ValueError, OSError) as error:
            raise BadMedia(REFUSALS[kind]) from error
        stack.enter_context(container)
        # HEIC and AVIF images are MP4 inside, so they open.
        if kind in (FileType.HEIC, FileType.IMAGE) and container.format.name != "apng":
            raise BadMedia(REFUSALS[kind])
        stream = _main_video(container, kind)
        for other in container.streams:
            if other is not stream:
                other.discard = Discard.all
        yield Track(container, stream, container.format.name.partition(",")[0])


def _main_video(container: InputContainer, kind: FileType) -> av.VideoStream:
    moving = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not moving:
        raise BadMedia(ONLY_SOUND if container.streams.audio else REFUSALS[kind])
    readable = [stream for stream in moving if stream.codec_context is not None]
    if not readable:
        raise BadMedia("this video's codec is not supported. Encode it as H.264, HEVC, VP9 or AV1.")
    best = container.streams.best("video")
    stream = next((stream for stream in readable if stream is best), readable[0])
    if stream.width * stream.height > MAX_PIXELS:
        raise BadMedia(TOO_LARGE)
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    return stream


class Index:
    """When frames are shown, and the entries: the packets at which decoding can start. Built in one pass."""

    def __init__(self, track: Track) -> None:
        self._setups: dict[int, list[PacketSideData]] = {}
        self.has_clock = track.format not in RAW_FORMATS
        packets = np.fromiter(self._read_packets(track), PACKET)
        if packets["is_hidden"].all():
            raise BadMedia(NO_FRAMES)
        self.sizes = packets["size"].astype(np.int32)
        self._find_times(track, packets)
        # An AVI's header, and an MP4's index if it comes first, still tell of what is lost.
        self.is_cut_off = (track.format == "mov" and len(track.stream.index_entries) > len(packets)) or (
            track.format == "avi" and track.stream.frames > self.end_tick + REORDER_MARGIN
        )
        self._find_entries(track, packets)

    def entry_for(self, frame: int) -> int:
        return max(0, int(np.searchsorted(self._entry_frames, frame, "right")) - 1)

    def setup_for(self, packet: int) -> list[PacketSideData]:
        latest = {data.data_type: data for at, setup in self._setups.items() if at <= packet for data in setup}
        return list(latest.values())

    def _read_packets(self, track: Track) -> Iterator[tuple[int, ...]]:
        codec = track.stream.codec_context.name
        for number, packet in enumerate(track.packets()):
            is_key = packet.is_keyframe
            if is_key and (setup := [packet.get_sidedata(name) for name in SETUP_DATA if packet.has_sidedata(name)]):
                self._setups[number] = setup
            place = [UNKNOWN if value is None else value for value in (packet.pts, packet.dts, packet.pos)]
            yield *place, packet.duration or 0, packet.size, is_key, packet.is_discard or _is_invisible(codec, packet)

    def _find_times(self, track: Track, packets: Packets) -> None:
        stream = track.stream
        tick = float(stream.time_base or 1)
        usual_duration = max(1, round(1 / (tick * float(stream.guessed_rate or ASSUMED_RATE))))
        durations = np.where(packets["duration"] > 0, packets["duration"], usual_duration)
        longest_gap = round(CLOCK_JUMP_SECONDS / tick)

        stamps, dts = packets["pts"], packets["dts"]
        if track.format in DECODE_TIME_FORMATS:
            # A frame is shown when it leaves the decoder, which holds a few back.
            held = stream.codec_context.reorder_depth
            stamps = _filled_in(np.append(dts, np.full(held, UNKNOWN)), np.pad(durations, (0, held), "edge"))[held:]
        elif (stamps == UNKNOWN).any():
            stamps = _filled_in(dts, durations)
        restarts = _restarts(dts, durations, tick) if track.format in JOINABLE_FORMATS else []
        recorded, stamps = stamps, _joined_up(stamps, durations, restarts)
        is_far = np.abs(np.diff(stamps - recorded)) * tick > JITTER_SECONDS
        self.restart_ticks = [
            int(stamps[start:stop].min()) for start, stop in pairwise([*restarts, len(stamps)]) if is_far[start - 1]
        ]
        if 2 * len(np.unique(stamps)) < len(stamps):  # The clock stands still.
            stamps = np.cumsum(durations) - durations
            self.has_clock = False

        is_shown = ~packets["is_hidden"]
        is_shown[is_shown] = ~_far_ahead(stamps[is_shown], longest_gap)
        # When each frame comes on screen, strictly rising. A frame's number is its place here.
        self.ticks, frames = np.unique(stamps[is_shown], return_inverse=True)
        self.frame_of_packet = np.full(len(stamps), HIDDEN, np.int32)
        self.frame_of_packet[is_shown] = frames
        last_tick, last_duration = int(self.ticks[-1]), int(durations[np.argmax(self.frame_of_packet)])
        self.end_tick = last_tick + last_duration
        # MP4 durations are in decoding order, so the last frame's own is only in the length of the track.
        if track.format == "mov" and stream.frames == len(packets) and stream.start_time is not None:
            stated_end = stream.start_time + (stream.duration or 0)
            if stream.duration and stated_end > last_tick:
                self.end_tick = stated_end
        # The times are then right, but only decoding shows which packet has which.
        self.is_in_file_order = stream.codec_context.has_b_frames and bool((np.diff(stamps) >= 0).all())

    def _find_entries(self, track: Track, packets: Packets) -> None:
        is_key, listed = packets["is_key"], track.stream.index_entries
        # A damaged key frame loses its mark, but an MP4's own index still tells it from a start between key frames.
        if not is_key.any() or (track.format == "mov" and len(listed) and listed[0].is_keyframe):
            is_key[0] = True
        self.entry_numbers = keys = np.flatnonzero(is_key)
        self.entry_ticks = np.where(packets["dts"] == UNKNOWN, packets["pts"], packets["dts"])[keys]
        self.entry_positions = packets["position"][keys]

        # A hidden key frame leads in to the next frame that is shown.
        is_hidden = self.frame_of_packet == HIDDEN
        frames = np.where(is_hidden, len(self.ticks), self.frame_of_packet)
        earliest_from_here = np.minimum.accumulate(frames[::-1])[::-1]
        first_frames = np.where(is_hidden, earliest_from_here, frames)[keys]
        self.first_key_frame = int(first_frames[0])
        if self.is_in_file_order:
            # Frames can then be numbered only from the first P-frame after the key frame.
            first_frames += REORDER_MARGIN
        # From each of these frames on, nothing before its entry is needed.
        self._entry_frames = np.maximum.accumulate(first_frames)


def _is_invisible(codec: str, packet: "av.Packet[av.VideoStream]") -> bool:
    """A VP8 or VP9 frame that only others are built on. FFmpeg tells by decoding alone, so this reads its flag."""
    if codec not in ("vp8", "vp9") or packet.is_keyframe:
        return False
    content = memoryview(packet)
    if codec == "vp8":
        return content[0] & 0b0001_0001 == 0b0000_0001  # An inter frame without show_frame.
    is_superframe = content[-1] >> 5 == 0b110  # It ends with a frame that is shown.
    flags = content[0] << (content[0] >> 4 == 0b1011)  # Profile 3 has one more bit before them.
    return content[0] >> 6 == 0b10 and not flags & 0b1010 and not is_superframe  # No show_existing_frame or show_frame.


def _filled_in(stamps: NDArray[np.int64], durations: NDArray[np.int64]) -> NDArray[np.int64]:
    """A packet with no time follows straight on from the one before."""
    elapsed = np.cumsum(durations) - durations
    known = np.flatnonzero(stamps != UNKNOWN)
    if not len(known):
        return elapsed
    anchors = known[np.maximum(np.searchsorted(known, np.arange(len(stamps)), "right") - 1, 0)]
    return np.asarray(stamps[anchors] + elapsed - elapsed[anchors], np.int64)


def _restarts(dts: NDArray[np.int64], durations: NDArray[np.int64], tick: float) -> list[int]:
    """The packets at which another clock takes over. Any other jump ahead is a gap in the signal."""
    steps = np.diff(_filled_in(dts, durations))
    jumps, backs = (np.flatnonzero(sign * steps * tick > CLOCK_JUMP_SECONDS) for sign in (1, -1))
    # A damaged time jumps away and straight back.
    returns = np.searchsorted(backs, jumps + REORDER_MARGIN) > np.searchsorted(backs, jumps - REORDER_MARGIN)
    ahead = jumps[returns | (steps[jumps] * tick > LONGEST_GAP_SECONDS)]
    return [int(before) + 1 for before in np.union1d(np.flatnonzero(steps < 0), ahead)]


def _joined_up(stamps: NDArray[np.int64], durations: NDArray[np.int64], starts: list[int]) -> NDArray[np.int64]:
    """Each recording starts as the one before ends."""
    joined = stamps.copy()
    for (before, _), (start, stop) in pairwise(pairwise([0, *starts, len(stamps)])):
        last = before + np.argmax(joined[before:start])
        joined[start:stop] += joined[last] + durations[last] - joined[start:stop].min()
    return joined


def _far_ahead(stamps: NDArray[np.int64], longest_gap: int) -> NDArray[np.bool_]:
    """Which times are damaged: one could make a short video hours long. No frame is stored that early."""
    later = np.maximum(stamps[REORDER_MARGIN:-1], stamps[REORDER_MARGIN + 1 :])
    return np.pad(stamps[: len(later)] - later > longest_gap, (0, len(stamps) - len(later)))
