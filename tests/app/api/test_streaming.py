"""How a stream's events are gathered into writes. A pause is either longer than the test, or nothing."""

import asyncio
import json

import pytest

from app.api.http.streaming import MOST_WAITING, NEVER_HELD, EventStream
from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import chat_body

FOREVER = 3600
DONE = b"data: [DONE]\n\n"


class Wire:
    def __init__(self, **options):
        self.source, self.writes, self.is_closed = asyncio.Queue(), [], False
        self.reading, self.left = asyncio.Event(), asyncio.Event()
        self.reading.set()
        self.response = asyncio.create_task(
            EventStream({"n": 0}, self.events(), **options)({}, self.receive, self.send)
        )

    async def events(self):
        try:
            while (event := await self.source.get()) is not None:
                if isinstance(event, BaseException):
                    raise event
                yield event
        finally:
            self.is_closed = True

    async def receive(self):
        await self.left.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        await self.reading.wait()
        if message.get("body"):
            self.writes.append(message["body"])

    async def give(self, *events):
        """Returns once all that needs no timer has happened."""
        for event in events:
            self.source.put_nowait({"n": event} if isinstance(event, int) else event)
        for _ in range(200):
            await asyncio.sleep(0)

    async def give_singly(self, last):
        for number in range(1, last + 1):
            await self.give(number)

    @property
    def numbers(self):
        frames = b"".join(self.writes).split(b"\n\n")
        return [json.loads(frame[6:]).get("n") for frame in frames if frame.startswith(b"data: {")]


def played(scene, **options):
    async def play():
        async with asyncio.timeout(30):
            await scene(wire := Wire(**options))
            await wire.response
        assert wire.is_closed
        return wire

    return asyncio.run(play())


def test_quick_events_share_a_write_but_the_first_and_the_end_never_wait():
    async def scene(wire):
        await wire.give_singly(20)
        assert wire.numbers == list(range(len(wire.writes)))
        assert NEVER_HELD <= len(wire.writes) < 20
        await wire.give(None)

    wire = played(scene, flush_seconds=FOREVER)
    assert wire.numbers == list(range(21))
    assert wire.writes[-1].endswith(b'data: {"n":19}\n\ndata: {"n":20}\n\n' + DONE)


def test_a_held_event_goes_out_though_no_other_follows():
    async def scene(wire):
        await wire.give_singly(20)
        while 20 not in wire.numbers:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await wire.give(None)

    assert played(scene, flush_seconds=0.05).writes[-1] == DONE


def test_with_no_pause_each_event_has_its_own_write():
    async def scene(wire):
        await wire.give_singly(20)
        await wire.give(None)

    assert len(played(scene, flush_seconds=0).writes) == 22


def test_a_source_that_outruns_the_pause_is_not_slowed_by_it():
    async def scene(wire):
        await wire.give_singly(20)
        await wire.give(*range(21, 5 * MOST_WAITING), None)

    assert played(scene, flush_seconds=FOREVER).numbers == list(range(5 * MOST_WAITING))


def test_a_client_that_does_not_read_holds_the_source_back():
    async def scene(wire):
        await wire.give()
        wire.reading.clear()
        await wire.give(*range(1, 1000), None)
        assert wire.source.qsize() > 1000 - 3 * MOST_WAITING
        wire.reading.set()

    assert played(scene, flush_seconds=FOREVER).numbers == list(range(1000))


def test_an_error_follows_what_was_held():
    async def scene(wire):
        await wire.give_singly(20)
        await wire.give(RuntimeError("a bug"))

    wire = played(scene, flush_seconds=FOREVER)
    assert wire.numbers == [*range(21), None]
    assert b'data: {"error":' in wire.writes[-1]
    assert wire.writes[-1].endswith(DONE)


@pytest.mark.parametrize("is_reading", [True, False])
def test_a_client_that_leaves_closes_the_source(is_reading):
    async def scene(wire):
        await wire.give_singly(20)
        if not is_reading:
            wire.reading.clear()
            await wire.give(*range(21, 1000))
        wire.left.set()

    assert DONE not in b"".join(played(scene, flush_seconds=FOREVER).writes)


def test_a_source_that_is_cancelled_ends_the_response():
    written = b"".join(played(lambda wire: wire.give(1, asyncio.CancelledError())).writes)
    assert (b"internal_error" in written, written.endswith(b"data: [DONE]\n\n")) == (True, True)


def test_no_text_can_be_taken_for_the_end_of_a_line():
    event = {"text": "a\n\u2028\x85 é 🤖"}
    frame = played(lambda wire: wire.give(event, None)).writes[-1].decode("ascii").splitlines()[-4]
    assert json.loads(frame.removeprefix("data: ")) == event


@pytest.mark.parametrize(("seconds", "is_gathered"), [("0", False), ("1", True)])
def test_the_setting_reaches_a_chat(tmp_path, seconds, is_gathered):
    body = chat_body("slowly say " + "a" * 200, stream=True)
    with (
        gateway_with_doubles(tmp_path, env={"COSMOS_GATEWAY_STREAM_FLUSH_SECONDS": seconds}) as gateway,
        gateway.ready().http.stream("POST", "/v1/chat/completions", json=body) as response,
    ):
        writes = list(response.iter_raw())
    assert b"".join(writes).count(b'"content":"a"') == 200
    assert (len(writes) < 50) == is_gathered
