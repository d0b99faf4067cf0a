import asyncio
import os

import pytest

from app.chat.frame_cache import FrameCache
from app.chat.service import ChatService
from app.config.settings import Settings
from app.media.reader import MediaReader
from app.schemas.chat import ChatBody
from engines.reasoner.family import QWEN3_VL
from engines.reasoner.fitting.selection import FrameSelection
from engines.reasoner.interface import ReasonerSpec
from tests.doubles.reasoner import EchoReasoner
from tests.support.gateway import chat_body
from tests.support.media import disc, part, text, video_of
from tests.support.videos import numbered_video

VIDEO = numbered_video(count=20)


@pytest.fixture
def frames_for(tmp_path):
    reader = MediaReader(Settings(allowed_local_media_path=tmp_path), tmp_path)
    reasoner = EchoReasoner(ReasonerSpec("name", "", QWEN3_VL, False, {}))

    async def ask(cache, video=VIDEO, question="What?", owner="", **fields):
        chat = ChatService(reasoner, QWEN3_VL, FrameSelection(), reader, cache.of(owner, "name"), owner)
        reply = await chat.chat(ChatBody(**chat_body([part("video", video), text(question)], **fields)))
        return next(iter(reply.media.values())).frames

    yield ask
    reader.close()


def test_the_same_content_is_decoded_once_for_each_owner_and_choice_of_frames(frames_for, tmp_path):
    (tmp_path / "video").write_bytes(VIDEO)

    async def check(cache):
        first, together = await asyncio.gather(frames_for(cache), frames_for(cache))
        assert first is together is await frames_for(cache, (tmp_path / "video").as_uri(), "And then?")
        for other in ({"owner": "bob"}, {"fps": 2}, {"start": 1}, {"timestamps": True}):
            assert await frames_for(cache, **other) is not first

    asyncio.run(check(FrameCache(2**24)))


def test_a_file_that_is_overwritten_with_its_size_and_date_kept_is_read_again(frames_for, tmp_path):
    path, cache, colours = tmp_path / "video", FrameCache(2**24), []
    for colour in ("red", "blue"):
        path.write_bytes(video_of([disc(colour, (64, 64))] * 2, "-c:v", "rawvideo", "-pix_fmt", "bgr24", suffix=".avi"))
        os.utime(path, (1, 1))
        colours.append(asyncio.run(frames_for(cache, path.as_uri()))[0, 32, 32].argmax())
    assert colours == [0, 2]


def test_the_cache_is_bounded(frames_for):
    async def check():
        off = FrameCache(0)
        first = await frames_for(off)
        assert await frames_for(off) is not first
        small = FrameCache(first.nbytes + 50_000)
        first = await frames_for(small)
        assert await frames_for(small) is first
        await frames_for(small, owner="bob")
        assert await frames_for(small) is not first

    asyncio.run(check())
