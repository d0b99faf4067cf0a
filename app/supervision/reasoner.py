"""Loads vLLM inside the gateway without holding up its event loop."""

import asyncio
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from engines.processes import freeze_heap
from engines.reasoner.interface import Reasoner, ReasonerSpec
from engines.reasoner.remote import RemoteReasoner

if TYPE_CHECKING:
    from engines.reasoner.vllm_engine import VllmReasoner


async def start_vllm(spec: ReasonerSpec) -> Reasoner:
    if spec.urls:
        return await RemoteReasoner.connect(spec)
    loading: Future[VllmReasoner] = Future()
    loading.set_running_or_notify_cancel()

    def load() -> None:
        try:
            from engines.reasoner.vllm_engine import VllmReasoner

            reasoner = VllmReasoner(spec)
            freeze_heap()
            loading.set_result(reasoner)
        except Exception as error:
            loading.set_exception(error)
        except SystemExit as error:
            loading.set_exception(RuntimeError(f"vLLM exited with status {error.code}."))

    # A daemon thread, so that Ctrl-C need not wait for a download.
    threading.Thread(target=load, name="load-reasoner", daemon=True).start()
    return await asyncio.wrap_future(loading)
