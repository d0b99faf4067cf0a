import asyncio

import pytest

from app.link.calls import BROKEN, CallConnection, listen_for_calls
from app.link.messages import Answer, Call

CALL = Call(request={}, frames=bytes(2**22), height=1, width=1, owner="", urgency=2)


@pytest.mark.parametrize("host", [None, "127.0.0.1"])
def test_only_ends_with_the_same_secret_talk(tmp_path, host):
    heard = []

    async def answer(call):
        heard.append(call)
        return Answer(actions=[[len(call.frames)]])

    async def run():
        (folder := tmp_path / ("long" * 40)).mkdir()
        server, address = await listen_for_calls(host, 0, folder, "secret", answer)
        with pytest.raises(BROKEN):
            await CallConnection.to(address, "another")
        connection = await CallConnection.to(address, "secret")
        answers = [await connection.call(CALL) for _ in range(2)]
        connection.close()
        server.close()
        return answers

    assert asyncio.run(run()) == [Answer(actions=[[2**22]])] * 2
    assert heard == [CALL] * 2
