"""A gateway in a process of its own, on a free loopback port."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import openai
import psutil

from tests.support.forks import FORKER

ROOT = Path(__file__).parents[2]
COMMAND = [str(Path(sys.executable).with_name("cosmos-gateway"))]
SERVE = ("serve", "--port", "0")


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def error_of(response, status, param=...):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert all(isinstance(error[key], str) and error[key] for key in ("message", "type", "code"))
    assert param in (..., error["param"]), error
    return error


def events(response):
    return [line.removeprefix("data: ") for line in response.text.split("\n\n") if line.startswith("data: ")]


def chunks_of(response):
    *chunks, last = events(response)
    assert last == "[DONE]", response.text
    return [json.loads(chunk) for chunk in chunks]


def streamed(chunks, field):
    return "".join(choice["delta"].get(field) or "" for chunk in chunks for choice in chunk["choices"])


class Gateway:
    def __init__(
        self, folder, *flags, command=COMMAND, env=None, timeout=30, role=SERVE, key=None, start=subprocess.Popen
    ):
        self._key, self._greeting = key, "Listening on (http://[^,]+)" if role[0] == "serve" else "(Ready)"
        self.data_dir = folder / "data"
        self.timeout = timeout
        self._log = folder / f"gateway-{time.time_ns()}.log"
        with self._log.open("w") as log:
            self.process = start(
                [*command, *role, "--data-dir", self.data_dir, *flags],
                cwd=folder,
                env=os.environ | (env or {}),
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        try:
            self.url = self._wait(lambda: re.search(self._greeting, self.log))[1]
        except BaseException:
            self.stop()
            raise
        self.http = self.client(self._key)
        self.sdk = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=self._key or "unused", max_retries=0, timeout=self.timeout
        )
        return self

    def __exit__(self, *_):
        self.http.close()
        self.sdk.close()
        self.stop()
        print(re.sub(r".*\] GET .* 200 in .*\n", "", self.log)[-20_000:])

    def client(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, timeout=self.timeout, headers=headers)

    def kill(self, *, children=True):
        """As a host that loses its power, or only the first process."""
        for process in (*(self.children() if children else ()), self.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def children(self):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] * (child.name() != FORKER)
        return found

    def stop(self):
        if self.process.poll() is None:
            children = self.children()
            self.process.terminate()
            try:
                self.process.wait(60)
            except subprocess.TimeoutExpired:
                for process in (self.process, *children):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                raise
        return self.process.returncode

    def ready(self):
        self._wait(lambda: self.http.get("/v1/health/ready").status_code == 200)
        return self

    def submit(self, prompt="a robot", **fields):
        response = self.http.post("/v1/videos", json={"prompt": prompt, **fields})
        assert response.status_code == 200, response.text
        return response.json()

    def job(self, job):
        return self.http.get(f"/v1/videos/{job['id']}").json()

    def reaches(self, job, *statuses):
        return self._wait(lambda: (now := self.job(job))["status"] in statuses and now)

    def past_step(self, job, step):
        return self._wait(lambda: (now := self.job(job))["steps_done"] >= step and now)

    def cancel(self, job):
        response = self.http.post(f"/v1/videos/{job['id']}/cancel")
        assert response.status_code == 200, response.text
        return response.json()

    def files_of(self, job):
        return sorted(path.name for path in (self.data_dir / "blobs" / job["id"]).glob("*"))

    def finished(self, job):
        return self.reaches(job, "completed", "failed")

    def content(self, job):
        done = self.finished(job)
        assert done["status"] == "completed", done["error"]
        return self.http.get(done["url"]).content

    def chat(self, content="Hello", **fields):
        return self.http.post("/v1/chat/completions", json=chat_body(content, **fields))

    def answer(self, content="Hello", **fields):
        response = self.chat(content, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def running_chats(self):
        return self.http.get("/v1/health/ready").json()["engines"][0]["running_requests"]

    def _wait(self, check):
        def alive_and_done():
            assert self.process.poll() is None, f"The gateway exited:\n{self.log[-8000:]}"
            with suppress(httpx.TransportError):
                return check()

        return eventually(alive_and_done, self.timeout)


def chat_body(content, **fields):
    return {"messages": [{"role": "user", "content": content}], **fields}
