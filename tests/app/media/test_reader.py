import asyncio
import threading
from contextlib import closing

import pytest

from app.config.settings import Settings
from app.media.reader import MediaReader
from engines.media.decoding import FrameReader
from engines.media.videos import probe
from tests.support.videos import numbered_video


def threads_of_a_decoder():
    video = numbered_video()
    with closing(FrameReader(video, probe(video).index)) as frames:
        assert frames.read(20).number == 20
        return frames._cursor.track.stream.codec_context.thread_count


@pytest.mark.parametrize(
    ("for_jobs", "cores", "others", "threads"),
    [(True, 2, 1, 1), (True, 28, 3, 7), (True, 128, 1, 16), (False, 2, 1, 0)],
)
def test_the_decoders_of_jobs_divide_the_cores_and_a_request_s_uses_all(
    tmp_path, monkeypatch, for_jobs, cores, others, threads
):
    monkeypatch.setattr("app.media.reader.CORES", cores)
    on_every_core, release = threads_of_a_decoder(), threading.Event()

    async def beside_others_and_alone(reader):
        busy = asyncio.gather(*(reader.run(release.wait) for _ in range(others)))
        await asyncio.sleep(0)
        try:
            beside = await reader.run(threads_of_a_decoder)
        finally:
            release.set()
        await busy
        return beside, await reader.run(threads_of_a_decoder)

    with closing(MediaReader(Settings(), tmp_path, for_jobs=for_jobs)) as reader:
        assert asyncio.run(beside_others_and_alone(reader)) == (threads or on_every_core, on_every_core)
