"""How much of the source one must read to follow a request. Run as a module, this is the gateway that it watches."""

import json
import runpy
import sys
import threading
from pathlib import Path

from tests.doubles import launch
from tests.support.gateway import ROOT, eventually

MOST_FILES = 30
PACKAGES = tuple(f"{ROOT / name}/" for name in ("app", "engines", "storage"))
REQUESTS = 8


def test_a_video_request_crosses_few_files(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "DOUBLES", [sys.executable, "-m", "tests.app.api.test_request_path"])
    log = tmp_path / "files.jsonl"
    with launch.gateway_with_doubles(tmp_path) as gateway:
        gateway.ready()
        for _ in range(REQUESTS):
            gateway.submit("wait for nothing", size="64x48", seconds=1)
        eventually(lambda: len(launch.json_lines(log)) == REQUESTS)
    # What only the first request does, or a background task now and then, is not in all of them.
    crossed = sorted(set.intersection(*map(set, launch.json_lines(log))))
    assert {"app/api/routes/videos.py", "storage/jobs.py"} <= set(crossed)
    assert len(crossed) <= MOST_FILES, "\n".join(crossed)


def watched(app):
    """Logs the files whose functions run, in any thread, while a POST is handled."""

    async def watching(scope, receive, send):
        called.clear()
        await app(scope, receive, send)
        files = [str(Path(name).relative_to(ROOT)) for name in called.copy() if name.startswith(PACKAGES)]
        if scope["method"] == "POST":
            with Path("files.jsonl").open("a") as log:  # noqa: ASYNC230
                print(json.dumps(files), file=log)

    return watching


if __name__ == "__main__":
    from app.api import server

    called, create_app = set(), server.create_app
    server.create_app = lambda *arguments: watched(create_app(*arguments))
    for install in (sys.setprofile, threading.setprofile):
        install(lambda frame, _event, _argument: called.add(frame.f_code.co_filename))
    runpy.run_module("tests.doubles.gateway", run_name="__main__")
