"""Cuts a live stream into short files without decoding it, so that a window which is skipped costs nothing."""

import io
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import NamedTuple, TypeAlias

import av
from av.container import InputContainer

from engines.media.rtsp import CameraLost
from engines.media.source import MAX_PIXELS

SILENCE_SECONDS = 15
MAX_HELD_BYTES = 2**28
LONGEST_GOP_SECONDS = 60
# What is left when a stream ends is a window too, if it lasts this long.
SHORTEST_REST_SECONDS = 0.5
# So many frames can follow a key frame and be shown before it.
MOST_LEADING_FRAMES = 16
MILLISECOND = Fraction(1, 1000)
OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "protocol_whitelist": "rtsp,tcp"}
# Or FFmpeg holds the first frames back to measure their rate, and the windows that then come at once are skipped.
OPTIONS["fpsprobesize"] = "0"
VideoPacket: TypeAlias = "av.Packet[av.VideoStream]"


@dataclass(frozen=True)
class Recording:
    """One window. Its times count from the connection's first frame that has a time and can be decoded."""

    start: float
    end: float
    origin: float
    """Where the content begins, at the key frame that the window needs."""
    clock: float
    """The Unix time of 0, by when this window's packets came."""
    content: bytes


class _Packet(NamedTuple):
    data: bytes
    is_key: bool
    seconds: float
    decoded_at: float
    """No later packet is shown before this."""
    clock: float


def record(
    url: str, window: float, overlap: float, begin: Callable[[float], None], deliver: Callable[[Recording], None]
) -> None:
    """Blocks until the stream ends. Raises CameraLost, since FFmpeg's own errors have the URL.

    `begin` gets the Unix time of 0, as soon as that is known.
    """
    try:
        with av.open(url, "r", "rtsp", {"max_pixels": str(MAX_PIXELS)}, OPTIONS, timeout=SILENCE_SECONDS) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise CameraLost("it sends no video that can be read")
            _cut(container, window, overlap, begin, deliver)
    except av.ExitError:
        raise CameraLost(f"it sent nothing for {SILENCE_SECONDS} s") from None
    except av.EOFError:
        raise CameraLost("it ended the stream") from None
    except av.FFmpegError as error:
        raise CameraLost(f"its stream cannot be read ({error.strerror})") from None
    except ValueError:
        raise CameraLost("its codec is not one that can be recorded. Choose H.264, H.265 or MJPEG") from None


def _cut(
    container: InputContainer,
    window: float,
    overlap: float,
    begin: Callable[[float], None],
    deliver: Callable[[Recording], None],
) -> None:
    held, size, start, covered = list[_Packet](), 0, 0.0, 0.0

    def deliver_until(end: float) -> None:
        clock = min(packet.clock for packet in held)
        deliver(Recording(start, end, held[0].seconds, clock, _as_file(container.streams.video[0], held)))

    try:
        for packet in _packets(container):
            if not held:
                begin(packet.clock)
            held.append(packet)
            size += len(packet.data)
            while packet.decoded_at >= start + window:
                deliver_until(covered := start + window)
                start += window - overlap
                del held[
                    : max(place for place, it in enumerate(held) if not place or (it.is_key and it.seconds <= start))
                ]
                size = sum(len(it.data) for it in held)
            if size > MAX_HELD_BYTES:
                raise CameraLost(f"one window of it is over {MAX_HELD_BYTES:,} bytes. Use a shorter window")
            if start - held[0].seconds > LONGEST_GOP_SECONDS:
                raise CameraLost(f"it sent no key frame for {LONGEST_GOP_SECONDS} s")
    finally:
        if held and held[-1].decoded_at - covered >= SHORTEST_REST_SECONDS:
            deliver_until(held[-1].decoded_at)


def _packets(container: InputContainer) -> Iterator[_Packet]:
    """From the first key frame on."""
    packets = (packet for packet in container.demux(container.streams.video[0]) if packet.size)
    lead_in, first = _until_time_zero(packets)
    zero = latest = _seconds(first, first.pts, 0)
    if lead_in:
        times = [_seconds(packet, packet.pts, zero) - zero for packet in lead_in]
        times[0] = min(times) - float(MILLISECOND)
        for packet, seconds in zip(lead_in, times, strict=True):
            yield _Packet(bytes(packet), packet.is_keyframe, seconds, min(seconds, 0), time.time())
    for packet in chain([first], packets):
        shown = _seconds(packet, packet.pts, latest)
        decoded = min(shown, _seconds(packet, packet.dts, shown))
        if abs(shown - latest) > SILENCE_SECONDS:
            raise CameraLost("its clock jumped")
        latest = shown
        yield _Packet(bytes(packet), packet.is_keyframe, shown - zero, decoded - zero, time.time() - (shown - zero))


def _until_time_zero(packets: Iterator[VideoPacket]) -> tuple[list[VideoPacket], VideoPacket]:
    """Gives the packet at which times begin, after those that are needed to decode it.

    FFmpeg gives a stream's very first packet no time. If that is a key frame, the next may be long in coming, so times
    begin at a frame that is sure to be shown after it.
    """
    lead_in: list[VideoPacket] = []
    for packet in packets:
        if packet.is_keyframe:
            if packet.pts is not None:
                return [], packet
            lead_in = [packet]
        elif len(lead_in) > MOST_LEADING_FRAMES:
            return lead_in, packet
        elif lead_in:
            lead_in.append(packet)
    raise CameraLost("it ended the stream")


def _seconds(packet: VideoPacket, ticks: int | None, unknown: float) -> float:
    return unknown if ticks is None else float(ticks * packet.time_base)


def _as_file(template: av.VideoStream, packets: list[_Packet]) -> bytes:
    buffer, earliest = io.BytesIO(), min(packet.seconds for packet in packets)
    with av.open(buffer, "w", "matroska") as file:
        stream = file.add_stream_from_template(template, opaque=True)
        for held in packets:
            packet = av.Packet(held.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, MILLISECOND, held.is_key
            # Matroska stores no decoding times, and a camera's are only FFmpeg's guess.
            packet.pts, packet.dts = round((held.seconds - earliest) / MILLISECOND), 0
            file.mux(packet)
    return buffer.getvalue()


def blank_video() -> bytes:
    """One frame of a usual camera's size, to plan with before a camera has answered."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "matroska") as file:
        stream = file.add_stream("mjpeg", 30, width=1920, height=1080, pix_fmt="yuvj420p")
        assert isinstance(stream, av.VideoStream)
        file.mux([*stream.encode(av.VideoFrame(1920, 1080, "yuvj420p")), *stream.encode()])
    return buffer.getvalue()
