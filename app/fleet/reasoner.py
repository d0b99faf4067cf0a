"""Loads vLLM inside the gateway without holding up its event loop."""

from functools import partial

from app.core.tasks import in_daemon_thread
from engines.base.processes import freeze_heap
from engines.reasoner.interface import Reasoner, ReasonerSpec
from engines.reasoner.remote.engine import RemoteReasoner


async def start_vllm(spec: ReasonerSpec) -> Reasoner:
    if spec.urls:
        return await RemoteReasoner.connect(spec)
    return await in_daemon_thread(partial(_load, spec), "load-reasoner")


def _load(spec: ReasonerSpec) -> Reasoner:
    try:
        from engines.reasoner.vllm.engine import VllmReasoner

        reasoner = VllmReasoner(spec)
    except SystemExit as error:
        raise RuntimeError(f"vLLM exited with status {error.code}.") from error
    freeze_heap()
    return reasoner
