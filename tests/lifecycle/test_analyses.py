"""Analyses across kills and restarts."""

from collections import Counter

from tests.doubles.launch import gateway_with_doubles
from tests.support.analyses import Analysis, asked, eight_seconds, spans
from tests.support.gateway import error_of, eventually


def test_after_a_kill_it_goes_on_from_the_finished_windows_and_later_it_expires(tmp_path):
    flags = ("--generator", "none")
    with gateway_with_doubles(tmp_path, *flags) as first:
        question = "Which frames? hold answer from 40 for restart"
        analysis = Analysis(first.ready(), [eight_seconds()] * 2, question=question, window=0.5)
        search = Analysis(first, find="frames 15 to 55", window=1, fps=10, priority="low")
        analysis.until(lambda job: job["windows"]["completed"] == 8)
        eventually(lambda: len(asked(tmp_path, question)) == 12)
        before = analysis.rows()
        first.kill()
    (tmp_path / "restart").touch()
    with gateway_with_doubles(tmp_path, *flags, "--retention", "5s") as second:
        analysis.gateway = search.gateway = second
        rows = analysis.all_rows()
        assert (rows[:8], spans(rows)) == (before, [(half / 2, half / 2 + 0.5) for half in range(16)] * 2)
        assert analysis.get()["windows"] == {"total": 32, "completed": 32, "failed": 0}
        times_asked = Counter(entry["first"] for entry in asked(tmp_path, question))
        assert [times_asked[first] for first in range(0, 80, 5)] == [2] * 8 + [3] * 4 + [2] * 4
        search.finished()
        assert spans(search.findings()) == [(1.5, 5.5)]

        brief = Analysis(second, find="frames 1 to 9")
        assert brief.finished()["expires_at"]
        eventually(lambda: second.http.get(brief.path).status_code == 404 and not second.files_of(brief.first))
        error_of(second.http.get(f"{brief.path}/findings"), 404)
