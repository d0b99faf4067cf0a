"""Processes that share one import of vLLM, which takes longer than most of what they then do."""

import multiprocessing
import multiprocessing.forkserver
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from engines.base.hardware import Hardware

CONTEXT = multiprocessing.get_context("forkserver")
ON_LOOPBACK = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
ON_A_CPU = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "TORCH_COMPILE_DISABLE": "1",
}


class Forked:
    def __init__(self, folder):
        """Starts the process that the others are forked from. They inherit its environment."""
        env = ON_LOOPBACK | ({} if Hardware.detect().on_gpu else ON_A_CPU)
        CONTEXT.set_forkserver_preload(["vllm.entrypoints.openai.api_server", "vllm.v1.engine.async_llm"])
        with mock.patch.dict(os.environ, env, VLLM_OMNI_SERVER_STORAGE__PATH=str(folder)):
            multiprocessing.forkserver.ensure_running()

    def start(self, function, *arguments):
        process = CONTEXT.Process(target=function, args=arguments)
        process.start()
        return process

    def call(self, function, *arguments):
        """In a new process each time, since importing vLLM-Omni changes vLLM."""
        with ProcessPoolExecutor(1, CONTEXT) as pool:
            return pool.submit(function, *arguments).result()
