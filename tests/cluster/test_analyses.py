"""One analysis on two gateways, with PostgreSQL and S3."""

from tests.support.analyses import ANY_OBJECT, Analysis, asked, spans
from tests.support.gateway import eventually
from tests.support.videos import numbered_video


def test_two_gateways_share_the_windows_and_one_finishes_those_of_the_other(cluster):
    one, other = cluster.started(*(cluster.launch("--generator", "none") for _ in range(2)))
    upload = one.ready().sdk.files.create(file=("a.mp4", numbered_video()), purpose="user_data")
    question = "Which frames? hold answer from 20 for death"
    analysis = Analysis(other.ready(), [upload.id], question=question, window=0.5, response_format=ANY_OBJECT)
    one.sdk.files.delete(upload.id)
    eventually(lambda: (one.running_chats(), other.running_chats(), len(asked(cluster.folder, question))) == (4, 4, 12))
    one.kill()
    (cluster.folder / "death").touch()
    assert [row["answer"]["first"] for row in analysis.all_rows()] == list(range(0, 80, 5))
    assert len(asked(cluster.folder, question)) == 16 + 4

    search = Analysis(other, find=["frames 15 to 55 \0"], window=1, fps=10)
    search.finished()
    assert spans(found := search.findings()) == [(1.5, 5.5)]
    assert other.http.get(found[0]["thumbnail_url"]).headers["content-type"] == "image/webp"
    assert other.http.delete(search.path).json()["deleted"]
