"""`generate` and `batch` as processes that are interrupted and killed, and whose gateway restarts."""

import json
import os
import pty
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from app.client.batch import folder
from tests.doubles.launch import gateway_with_doubles, json_lines, renders
from tests.support.commands import ends_with, invoke, started
from tests.support.gateway import eventually
from tests.support.media import decoded

BATCH = "batch rows.csv --out out --concurrency 3"


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """A render of `gate.prompt` waits until the file exists. rows.csv has five of them."""
    monkeypatch.chdir(tmp_path)

    class Gate:
        prompt, open = f"wait for {tmp_path}/go", (tmp_path / "go").touch

    Path("rows.csv").write_text("prompt\n" + f"{Gate.prompt}\n" * 5)
    yield Gate
    Gate.open()


def jobs(gateway, gate):
    listed = gateway.http.get("/v1/videos?limit=100").json()["data"]
    return {job["id"]: job["status"] for job in listed if job["prompt"] == gate.prompt}


def render_count(gateway, gate):
    return sum(render["prompt"] == gate.prompt for render in renders(gateway))


def statuses():
    return [line["status"] for line in json_lines(Path("out/manifest.jsonl"))]


@pytest.mark.parametrize(
    ("output", "number"), [("x.mp4", signal.SIGINT), ("x.mp4 --best-of 3", signal.SIGTERM), ("x.png", signal.SIGINT)]
)
def test_ctrl_c_cancels_the_job(gateway, gate, output, number):
    with started(gateway, f"generate '{gate.prompt}' -o {output}") as process:
        eventually(lambda: render_count(gateway, gate))
        process.send_signal(number)
        assert "Cancelled" in ends_with(process, 128 + number)
    assert (jobs(gateway, gate), os.listdir()) == ({}, ["rows.csv"])  # noqa: PTH208
    assert gateway.finished(gateway.submit())["status"] == "completed"  # The only worker is free again.


def test_one_slow_write_does_not_freeze_the_manifest(gateway, gate, monkeypatch):
    delays, save = [1], folder.save_lines

    def slow_at_first(path, lines):
        time.sleep(delays.pop() if delays and path.name == "manifest.jsonl" else 0)
        save(path, lines)

    monkeypatch.setattr(folder, "save_lines", slow_at_first)
    with ThreadPoolExecutor() as pool:
        watched = pool.submit(eventually, lambda: "submitted" in statuses())
        watched.add_done_callback(lambda _: gate.open())
        invoke(gateway, BATCH)
    assert (watched.result(), statuses()) == (True, ["completed"] * 5)


@pytest.mark.parametrize(("line", "shown"), [("generate '{}' -o x.mp4", b"denoising"), (BATCH, b"0/5")])
def test_a_terminal_gets_a_progress_bar(gateway, gate, monkeypatch, line, shown):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with started(gateway, line.format(gate.prompt), stderr=theirs) as process, os.fdopen(ours, "rb", 0) as terminal:
        os.close(theirs)
        seen = b""
        while not (re.search(rb"[1-9]\d?%", seen) and shown in seen):
            seen += terminal.read(4096)
        gate.open()
        with suppress(OSError):  # How a terminal ends.
            while terminal.read(4096):
                pass
        ends_with(process, 0)


def test_a_killed_batch_duplicates_no_job_even_if_it_noted_none(gateway, gate):
    with started(gateway, BATCH):
        eventually(lambda: statuses().count("submitted") == 3)
        assert "Another run is using out" in invoke(gateway, BATCH, 2).stderr
    first = jobs(gateway, gate)
    assert len(first) == 3
    Path("out/.batch/journal.jsonl").write_text("")
    Path("out/manifest.jsonl").unlink()
    with started(gateway, BATCH) as process:
        eventually(lambda: statuses().count("submitted") == 3)
        assert jobs(gateway, gate).keys() == first.keys()
        gate.open()
        ends_with(process, 0)
    assert (statuses(), render_count(gateway, gate)) == (["completed"] * 5, 5)


def test_ctrl_c_leaves_a_batch_queued_and_cancel_stops_its_jobs_alone(gateway, gate):
    with started(gateway, BATCH) as process:
        eventually(lambda: statuses().count("submitted") == 3)
        process.send_signal(signal.SIGINT)
        assert "--cancel" in ends_with(process, 130)
    Path("other.csv").write_text("question\nsay yes\n")
    assert invoke(gateway, "batch other.csv --out out").stderr.count("may still run") == 3
    other = gateway.submit()
    Path("out/.batch/journal.jsonl").write_text("")
    assert "Cancelled 3 jobs" in invoke(gateway, f"{BATCH} --cancel").stderr
    assert (jobs(gateway, gate), gateway.finished(other)["status"]) == ({}, "completed")
    gate.open()
    invoke(gateway, BATCH)
    assert statuses() == ["completed"] * 5


def test_a_killed_batch_follows_its_images_and_cancel_stops_them(gateway, gate):
    def ids():
        return [line["job"] for line in json_lines(Path("out/manifest.jsonl"))[:3]]

    images = f"{BATCH} --set type=image"
    with started(gateway, images):
        eventually(lambda: statuses().count("submitted") == 3 and render_count(gateway, gate))
    cancelled = ids()
    assert "Cancelled 3 jobs" in invoke(gateway, f"{images} --cancel").stderr
    assert [gateway.http.get(f"/v1/images/{job}/content/0").status_code for job in cancelled] == [404] * 3
    gateway.finished(gateway.submit())  # Between two cancels, the worker may have begun the next image.
    begun = render_count(gateway, gate)
    with started(gateway, images):
        eventually(lambda: statuses().count("submitted") == 3)
    submitted = ids()
    gate.open()
    invoke(gateway, images)
    assert (ids(), statuses(), render_count(gateway, gate)) == (submitted, ["completed"] * 5, begun + 5)


def test_no_command_fails_under_an_ascii_locale(gateway, gate, monkeypatch):
    def run(line):
        with started(gateway, line) as process:
            stdout, stderr = process.communicate(timeout=60)
        assert process.returncode == 0, stderr
        return stdout

    invoke(gateway, "generate Zoë -o zoë.png")
    Path("rows.csv").write_text("prompt,image\nZoë waves,zoë.png\n")
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    assert json.loads(run(f"{BATCH} --dry-run"))["fields"]["prompt"] == "Zoë waves"
    run(BATCH)
    (video,) = Path("out").glob("zoë-waves-*.mp4")
    assert json_lines(Path("out/manifest.jsonl"))[0]["files"] == [video.name]
    assert "100%" in run("score out --criteria Zoë?")
    assert json.loads(run(f"analyze {video} --question 'say Zoë'"))["video"] == str(video)
    assert run("generate Zoë -o noël.png") == "noël.png\n"
    assert json_lines(Path("out/scores.jsonl"))[0]["file"] == video.name


def test_a_job_that_is_deleted_meanwhile_ends_the_wait(gateway, gate):
    with started(gateway, f"generate '{gate.prompt}' -o x.mp4") as process:
        eventually(lambda: render_count(gateway, gate))
        gateway.sdk.videos.delete(*jobs(gateway, gate))
        assert "it may have been deleted" in ends_with(process, 1)


def test_a_batch_follows_more_jobs_than_a_usual_pool_has_connections(gateway, gate):
    Path("rows.csv").write_text("prompt\n" + f"{gate.prompt}\n" * 110)
    with started(gateway, "batch rows.csv --out out --concurrency 110"):
        eventually(lambda: statuses().count("submitted") == 110)
        assert "Cancelled 110 jobs" in invoke(gateway, "batch --out out --cancel").stderr


def test_cancel_also_stops_a_run_that_is_under_way(gateway, gate):
    with started(gateway, BATCH) as process:
        eventually(lambda: statuses().count("submitted") == 3)
        invoke(gateway, "batch --out out --cancel")
        assert "stopped by --cancel" in ends_with(process, 1)
    assert (jobs(gateway, gate), statuses()) == ({}, ["cancelled"] * 3 + ["pending"] * 2)


def test_both_ride_out_a_restart_a_full_queue_and_a_reasoner_that_loads(gate, tmp_path, monkeypatch):
    Path("rows.csv").write_text("prompt,question\none,\ntwo,\n,say yes\n")
    Path("hold-reasoner").touch()
    flags, env = ["--api-key", "secret"], {"COSMOS_GATEWAY_MAX_QUEUED_JOBS": "1"}
    with gateway_with_doubles(tmp_path, *flags, env=env, key="secret") as first:
        assert "--api-key" in invoke(first, BATCH, 1).stderr
        monkeypatch.setenv("COSMOS_GATEWAY_API_KEY", "secret")
        with started(first, f"generate '{gate.prompt}' -o x.mp4") as generate:
            eventually(lambda: render_count(first, gate))
            with started(first, BATCH) as batch:
                eventually(lambda: " 429 in " in first.log and "submitted" in statuses())
                first.kill()
                assert any("Trying again" in line for line in generate.stderr)
                gate.open()
                Path("hold-reasoner").unlink()
                role = ("serve", "--port", first.url.rpartition(":")[2])
                with gateway_with_doubles(tmp_path, *flags, env=env, key="secret", role=role) as second:
                    ends_with(generate, 0)
                    assert "max_queued_jobs" in ends_with(batch, 0)
                    assert len(second.sdk.videos.list().data) == 3
    assert (len(decoded(Path("x.mp4").read_bytes())), statuses()) == (9, ["completed"] * 3)
