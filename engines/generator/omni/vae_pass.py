"""One encode or decode on a thread of its own, where it can stand still between two layers while a call has the GPU."""

import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any, Literal

import torch

Place = Literal["chunk", "layer"]
"""The VAE works in chunks, each of four frames of one tile."""

_THREAD_NAME = "vae"


class Abandoned(Exception):
    pass


@cache
def _passes() -> SimpleQueue[Callable[[], None]]:
    """One thread serves all, as cuDNN keeps its plans for each thread. A pool's would keep the process from ending."""
    passes: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            passes.get()()

    threading.Thread(target=serve, name=_THREAD_NAME, daemon=True).start()
    return passes


def is_inside_a_pass() -> bool:
    return threading.current_thread().name == _THREAD_NAME


class VaePass:
    """It and the engine's thread take turns, and never run at once. It must end before the next one begins."""

    def __init__(self, vae: Any, work: Callable[[], torch.Tensor]) -> None:
        self._vae, self._attributes = vae, dict(vars(vae))
        self._reports: SimpleQueue[Place | torch.Tensor | Exception] = SimpleQueue()
        self._is_wanted: SimpleQueue[bool] = SimpleQueue()
        self._has_ended = False
        device, is_inference = vae.device, torch.is_inference_mode_enabled()

        def run() -> None:
            try:
                self._wait()
                if device.type != "cpu":  # Like the two modes, it is set for each thread.
                    torch.accelerator.set_device_index(device)
                with torch.inference_mode(is_inference), torch.no_grad():
                    self._reports.put(work())
            except Exception as error:
                self._reports.put(error)

        _passes().put(run)

    def go_on(self) -> Place | torch.Tensor:
        """Gives its result, or the place where it next stands still."""
        # The VAE keeps the frames that came before in its attributes, which a call has reset meanwhile.
        vars(self._vae).update(self._attributes)
        self._is_wanted.put(True)
        report = self._reports.get()
        self._attributes, self._has_ended = dict(vars(self._vae)), not isinstance(report, str)
        try:
            if isinstance(report, Exception):
                raise report
            return report
        finally:
            del report  # A cycle through the traceback would keep the layers' memory.

    def abandon(self) -> None:
        if not self._has_ended:
            self._is_wanted.put(False)
            self._reports.get()

    def stand_still(self, place: Place) -> None:
        """For the pass's own thread."""
        self._reports.put(place)
        self._wait()

    def _wait(self) -> None:
        if not self._is_wanted.get():
            raise Abandoned
