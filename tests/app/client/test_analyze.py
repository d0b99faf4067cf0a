import csv
import json
import signal
from pathlib import Path

import pytest

from tests.support.analyses import asked
from tests.support.commands import ends_with, invoke, started
from tests.support.gateway import eventually
from tests.support.videos import numbered_video

SCHEMA = {"type": "object", "properties": {"first": {"type": "integer"}}}


@pytest.fixture(autouse=True)
def footage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("day/.trash").mkdir(parents=True)
    for name, first in {"part10.MP4": 100, "part9.mp4": 0, ".trash/old.mp4": 0}.items():
        Path("day", name).write_bytes(numbered_video(first=first))
    Path("day/notes.txt").write_text("no video")
    Path("schema.json").write_text(json.dumps(SCHEMA), encoding="utf-16")


def test_a_folder_with_a_broken_file_becomes_a_table_and_a_second_run_asks_nothing(gateway):
    Path("day/part11.mp4").write_bytes(b"broken")
    before = list(gateway.sdk.files.list())
    line = "analyze day day/part9.mp4 --question 'Which frames in a folder?' --schema schema.json -o out.csv --window"
    said = invoke(gateway, f"{line} 4s", 1).stderr
    assert "1 with another ending (.txt)" in said
    assert "Failed: day/part11.mp4: " in said
    assert "4 of 5 windows answered, 1 failed" in said
    table = Path("out.csv").read_text()
    assert [(row["video"], row["answer.first"]) for row in csv.DictReader(table.splitlines())] == [
        *(("day/part9.mp4", "0"), ("day/part9.mp4", "40"), ("day/part10.MP4", "100"), ("day/part10.MP4", "140")),
        ("day/part11.mp4", ""),
    ]
    Path("out.csv").unlink()
    assert "Following analysis_" in invoke(gateway, f"{line} 0:04", 1).stderr
    assert (Path("out.csv").read_text(), len(asked(gateway.data_dir.parent, "in a folder"))) == (table, 4)
    assert "Started" in invoke(gateway, f"{line} 4 --again", 1).stderr
    Path("day/part11.mp4").write_bytes(numbered_video())
    assert "6 of 6" in invoke(gateway, f"{line} 4").stderr
    assert list(gateway.sdk.files.list()) == before


def test_findings_go_to_standard_output_or_to_subtitles(gateway):
    line = "analyze day/part9.mp4 --find 'frames 15 to 55' --find 'frames 70 to 75' --window 2 --fps 10"
    found = map(json.loads, invoke(gateway, line).stdout.splitlines())
    assert [(finding["start"], finding["end"]) for finding in found] == [(1.5, 5.5), (7, 7.5)]
    invoke(gateway, f"{line} -o out.vtt")
    assert "00:00:01.500 --> 00:00:05.500\nframes 15 to 55\n" in Path("out.vtt").read_text()


def test_the_job_outlives_the_command_until_it_is_cancelled(gateway):
    line = "analyze day --question 'Which frames? hold answer from 100 for the_laptop' --window 4"
    with started(gateway, line) as process:
        assert [json.loads(process.stdout.readline())["start"] for _ in range(2)] == [0, 4]
        process.send_signal(signal.SIGINT)
        assert "goes on" in ends_with(process, 130)
    eventually(lambda: gateway.running_chats() == 2)
    assert len(invoke(gateway, f"{line} --cancel").stdout.splitlines()) == 2
    eventually(lambda: gateway.running_chats() == 0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("day", "nothing to ask"),
        ("night --question Q", "no file or folder 'night'"),
        ("day --question Q --find a", "takes the place of"),
        ("day --question Q -o out.txt", "should end in"),
        ("day --question Q -o no/out.csv", "no folder"),
        ("day --question Q --window soon", "window: "),
        ("day --question Q --window 2 --overlap 2", "longer than overlap"),
        ("day --question Q --set speed=2", "speed: this field is not known"),
        ("day --question Q --schema day/notes.txt", "not valid JSON"),
    ],
)
def test_a_mistake_is_named_before_anything_is_uploaded(gateway, flags, cause):
    assert cause in invoke(gateway, f"analyze {flags}", 2).stderr
