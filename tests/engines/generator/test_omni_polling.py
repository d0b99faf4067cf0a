import asyncio

from engines.generator.omni import polling as omni_polling
from engines.generator.omni.polling import Unhurried


def test_outputs_end_the_orchestrator_s_pause_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(omni_polling, "LONGEST_SECONDS", 3600)

    async def play():
        pause = asyncio.create_task(Unhurried(outputs := asyncio.Queue()).sleep(0.001))
        assert not (await asyncio.wait([pause], timeout=0.05))[0]
        for output in ("started", "finished"):
            outputs.put_nowait(output)
        await asyncio.wait_for(pause, 30)
        return [outputs.get_nowait() for _ in range(outputs.qsize())]

    assert asyncio.run(play()) == ["started", "finished"]


def test_the_pause_ends_by_itself_so_that_a_dead_engine_is_found():
    async def play():
        await asyncio.wait_for(Unhurried(outputs := asyncio.Queue()).sleep(0.001), 30)
        outputs.put_nowait("late")
        await asyncio.sleep(0)
        return outputs.qsize()

    assert asyncio.run(play()) == 1
