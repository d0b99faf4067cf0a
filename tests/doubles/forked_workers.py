"""Has a gateway fork its workers from a process that has done their imports: those are most of a start.

A worker is the gateway's own child all the same, with the descriptors, environment and session that it was to get.
"""

import ctypes
import fcntl
import json
import os
import runpy
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from app.fleet import worker_process
from tests.support.forks import FORKER

PR_SET_CHILD_SUBREAPER = 36
NAME = Path("/proc/self/comm")


def fork_workers():
    """Call before any thread starts. In a worker, it runs the worker's module and never returns."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        ours.close()
        _become_worker(*_serve(theirs))
    theirs.close()
    one_at_a_time, prctl = threading.Lock(), ctypes.CDLL(None).prctl

    class Forked(subprocess.Popen):
        def __init__(self, command, *, pass_fds, env, stdin, start_new_session):
            assert (command[:2], stdin, start_new_session) == ([sys.executable, "-m"], subprocess.DEVNULL, True)
            self._request = command[2:], dict(env), [1, 2, *pass_fds]
            super().__init__(command)

        def _execute_child(self, *_):
            with one_at_a_time:
                prctl(PR_SET_CHILD_SUBREAPER, 1)  # Adopts the worker when its first parent ends.
                socket.send_fds(ours, [json.dumps(self._request).encode()], self._request[2])
                self.pid, self._child_created = int(ours.recv(32)), True
                ours.recv(1)
                prctl(PR_SET_CHILD_SUBREAPER, 0)

    worker_process.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": Forked})


def _serve(gateway):
    """Returns in each worker."""
    name = NAME.read_text().strip()
    NAME.write_text(FORKER)
    while (received := socket.recv_fds(gateway, 2**20, 8))[0]:
        request, descriptors, *_ = received
        if (parent := os.fork()) == 0:
            if worker := os.fork():
                gateway.send(b"%d" % worker)
                os._exit(0)
            gateway.close()
            os.setsid()
            NAME.write_text(name)
            return *json.loads(request), descriptors
        os.waitpid(parent, 0)
        for descriptor in descriptors:
            os.close(descriptor)
        gateway.send(b".")
    os._exit(0)


def _become_worker(command, env, numbers, descriptors):
    above = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(*numbers, *descriptors) + 1) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for number, descriptor in zip(numbers, above, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__")
    sys.exit()
