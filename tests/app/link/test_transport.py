import asyncio
import socket

import pytest

from app.link.messages import Done, Ping, Reply
from app.link.transport import MAX_UNSENT_BYTES, Connection
from tests.storage.cases import check
from tests.support.links import hints_reach_every_process


def test_on_one_box_whatever_the_length_of_the_folder_s_path(tmp_path):
    (folder := tmp_path / ("long" * 40)).mkdir()
    check(hints_reach_every_process, folder)


async def connected():
    return [await asyncio.open_unix_connection(sock=end) for end in socket.socketpair()]


def test_replies_find_their_requests_in_any_order():
    async def talk():
        gateway, worker = (Connection(*end) for end in await connected())
        hints, requests = asyncio.Queue(), asyncio.Queue()
        reading = asyncio.gather(gateway.receive(hints.put_nowait), worker.receive(requests.put_nowait))
        replies = asyncio.gather(gateway.request(Ping()), gateway.request(Ping()))
        first, second = await requests.get(), await requests.get()
        for message in (Reply(id=second.id, error="second"), Reply(id=first.id, error="first"), Done(job_id="a")):
            worker.send(message)
        assert ([reply.error for reply in await replies], await hints.get()) == (["first", "second"], Done(job_id="a"))
        reading.cancel()

    asyncio.run(talk())


def test_a_peer_that_does_not_read_costs_bounded_memory():
    async def flood():
        (reader, writer), _frozen = await connected()
        connection = Connection(reader, writer)
        for _ in range(3000):
            connection.send(Done(job_id="a" * 1000))
        assert writer.transport.get_write_buffer_size() == pytest.approx(MAX_UNSENT_BYTES, abs=2000)

    asyncio.run(flood())
