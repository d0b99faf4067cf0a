"""Each folder in released/ is what a released server left when it was killed, with what it said of its videos."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.doubles.launch import gateway_with_doubles
from tests.support.media import decoded

CHANGING = ("status", "progress", "completed_at")


@pytest.mark.parametrize("released", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name)
def test_a_released_data_folder_opens_whole_and_its_jobs_finish(tmp_path, released):
    shutil.copytree(released / "blobs", tmp_path / "data/blobs")
    with closing(sqlite3.connect(tmp_path / "data/gateway.db")) as database:
        database.executescript((released / "gateway.sql").read_text())
    finished, failed, running, queued = json.loads((released / "videos.json").read_text())

    with gateway_with_doubles(tmp_path, "--reasoner", "none", "--generator-replicas", "1") as gateway:
        newer = gateway.submit()
        for before in (finished, failed):
            assert gateway.job(before).items() >= before.items()
        assert gateway.content(finished) == (released / "blobs" / finished["id"] / "0.mp4").read_bytes()
        (picture,) = (released / "blobs").glob("image_*/0.png")
        assert gateway.http.get(f"/v1/images/{picture.parent.name}/content/0").content == picture.read_bytes()
        assert gateway.http.get(f"/v1/videos/{finished['id']}/content?variant=thumbnail").status_code == 200
        assert [gateway.job(job)["queue_position"] for job in (queued, newer)] == [1, 2]

        (tmp_path / "upgrade").touch()
        for before in (running, queued):
            assert gateway.finished(before).items() >= {k: v for k, v in before.items() if k not in CHANGING}.items()
        remix = {"id": gateway.sdk.videos.remix(queued["id"], prompt="again").id}
        for job in (queued, remix):
            assert decoded(gateway.content(job))[0, 0, 0].tolist() == pytest.approx([0, 0, 255], abs=3)
