import asyncio
import json

import pytest

from engines.base.control_tokens import MARK, Marker
from engines.reasoner.family import QWEN3_VL
from engines.reasoner.interface import ReasonerSpec
from engines.reasoner.plain_text import INVISIBLE, PlainText
from engines.reasoner.remote import RemoteReasoner
from tests.support.conversations import everywhere
from tests.support.gateway import chat_body
from tests.support.web import web_server

END = "<|im_end|>"


@pytest.mark.parametrize(
    ("pieces", "marked"),
    [
        (["a<|im_end|>b<|im_end|>"], ["a<*|im_end|>b<*|im_end|>"]),
        (["a<", "", "|im", "_end|>"], ["a<*", "", "|im", "_end|>"]),
        ([" a ", " <|im_ \n", " end|>"], [" a ", " <*|im_ \n", " end|>"]),
        (["<<a>>"], ["<*<*a>>"]),
        (["<|im_", "<>", "end|>", "<"], ["<|im_", "<>", "end|>", "<"]),
    ],
)
def test_a_token_is_marked_however_it_is_cut_up(pieces, marked):
    assert [text.replace(MARK, "*") for text in Marker([END, "<a>", "<<a>>"]).marked_together(pieces)] == marked


def test_no_place_is_left_with_a_token_but_the_schemas_that_hold_the_calls():
    sent = everywhere(END)
    request = PlainText([END]).request(sent)
    assert request.pop("tools") == sent["tools"] == everywhere(END)["tools"]
    shown = json.dumps(request, ensure_ascii=False)
    assert (END in shown, "u003c" in shown, shown.count(MARK)) == (False, False, 17)


def test_a_remote_server_gets_its_own_tokens_broken_and_other_tags_whole():
    answer = {"data": [{"id": "a", "max_model_len": 99}], "count": 1, "token_strs": [END, "<think>", "<", "b", ">"]}

    async def sent(server, request):
        reasoner = await RemoteReasoner.connect(ReasonerSpec("a", "", QWEN3_VL, False, {}, urls=(server.url,)))
        try:
            warnings = (await reasoner.measure(request)).warnings if "messages" in request else ()
            await reasoner.complete(request, {})
        finally:
            reasoner.shutdown()
        *counted, asked = (json.loads(body) for body, _ in server.posted)
        assert all(body["messages"] == asked["messages"] for body in counted if "messages" in body)
        server.posted.clear()
        return asked.get("prompt") or asked["messages"][0]["content"], len(warnings)

    with web_server(lambda _: (200, {}, json.dumps(answer).encode())) as server:
        assert asyncio.run(sent(server, chat_body(f"<b>{END}"))) == (f"<b><{INVISIBLE}|im_end|>", 1)
        assert asyncio.run(sent(server, chat_body(f"<b><think>{INVISIBLE}"))) == (f"<b><think>{INVISIBLE}", 0)
        assert asyncio.run(sent(server, {"prompt": END})) == (END, 0)
