"""Runs a module as `python -m` would, in a fork of a process that has done the imports: they are most of a start."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from multiprocessing import forkserver
from unittest import mock

# The name of the process that a gateway with doubles forks its workers from.
FORKER = "forker"
# Not multiprocessing's own, which the real engines' tests fill with vLLM.
SERVER = forkserver.ForkServer()
SERVER.set_forkserver_preload(["app.api.server", "app.cli.main", "app.worker.main", "tests.doubles.reasoner", __name__])


class ForkedProcess:
    """Has what the tests use of subprocess.Popen."""

    def __init__(self, command, *, cwd, env, stdout, stderr):
        assert (command[:2], stderr) == ([sys.executable, "-m"], subprocess.STDOUT)
        arguments = (list(map(str, command[2:])), cwd, env, stdout.name)
        self._process = multiprocessing.get_context("forkserver").Process(target=_run, args=arguments)
        with mock.patch.object(forkserver, "connect_to_new_process", SERVER.connect_to_new_process):
            self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(command, cwd, env, log):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with open(log, "a") as file:  # noqa: PTH123
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__")
