"""The arithmetic of `make bench`. Nothing here is timed."""

import subprocess

import psutil
import pytest

from benchmarks import report
from benchmarks.figures import ROUGHLY, Line, Results, Target, in_order, interval_of_median, percentile
from benchmarks.processes import Launch, Server
from benchmarks.rows import ROWS
from tests.support.gateway import eventually

HALF = Line("time", "ms", Target("half", "<=", 0.5))


def measured(gateway, baseline, line=HALF):
    results = Results()
    for key, values in zip(line.keys, (gateway, baseline), strict=True):
        results.add(*key, *values)
    return results


def test_a_percentile_is_a_value_that_was_seen():
    assert percentile(range(200, 0, -1), 99) == 198
    assert percentile([1, 9, 2], 99) == 9
    assert percentile([4], 0) == 4


def test_the_sides_take_turns_to_go_first():
    assert [in_order(["stock", "gateway"], number)[0] for number in range(3)] == ["stock", "gateway", "stock"]


def test_a_paused_server_stops_and_then_goes_on():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        status = psutil.Process(child.pid).status
        with Server(Launch("cat", [], {}), "", child.pid, 0).paused():
            assert eventually(lambda: status() == psutil.STATUS_STOPPED)
        assert eventually(lambda: status() == psutil.STATUS_SLEEPING)


@pytest.mark.parametrize(
    ("row", "index", "baseline", "met", "missed"),
    [
        ("first-token", 0, 9, 5.9, 6.1),
        ("follow-up", 0, 3, 0.59, 0.61),
        ("video-memory", 0, 2100e6, 690e6, 710e6),
        ("video-memory", 1, 500e6, 540e6, 560e6),
        ("text", 1, 100, 97, 96),
        ("image", 0, 1, 1.039, 1.041),
        ("delete", 0, 0.1, 0.34, 0.36),
        ("mp4", 0, 8e6, 4e6, 4.1e6),
        ("mp4", 1, 42, 41.5, 41.4),
        ("stored-jobs", 0, 0.004, 0.008, 0.009),
        ("queued-jobs", 2, 0.03, 0.06, 0.061),
        ("downloads", 1, 100e6, 150e6, 151e6),
    ],
)
def test_each_target_turns_at_its_bound(row, index, baseline, met, missed):
    line = ROWS[row][1][index]
    assert [measured([value], [baseline], line).verdict(line) for value in (met, missed)] == ["met", "missed"]


@pytest.mark.parametrize(("count", "ranks"), [(0, None), (5, None), (6, (1, 6)), (9, (2, 8)), (30, (10, 21))])
def test_the_interval_of_a_median_is_that_of_the_sign_test(count, ranks):
    assert interval_of_median(range(count, 0, -1)) == ranks


def test_a_drift_cancels_round_by_round():
    stock = [1, 2, 4, 8, 16, 32]
    assert report.by_round([0.8, 1.8, 3.6, 7.2, 14.4, 32], stock) == "0.90 (0.80 to 1.00)"
    assert report.by_round([1] * 7, stock) == report.by_round([-1] * 6, stock) == report.by_round([], []) == ""


def test_a_line_shows_medians_their_spread_and_their_ratio():
    cells = report.cells("row", HALF, measured([0.1, 9, 0.2], [0.8]))
    assert cells == ("row", "time", "stock: 800 ms", "200 ms (100 to 9,000)", "0.25", "", "half", "met")
    assert report.table([cells]).splitlines()[2].startswith("| row | time | stock")


@pytest.mark.parametrize(
    ("tolerance", "ours", "verdict"), [(ROUGHLY, 109, "met"), (ROUGHLY, 89, "unequal work"), (0, 101, "unequal work")]
)
def test_no_target_is_met_by_doing_other_work(tolerance, ours, verdict):
    results = measured([1], [9])
    results.did("stock", "tokens", 100, tolerance)
    results.did("gateway", "tokens", ours, tolerance)
    assert results.verdict(HALF) == verdict
    assert report.remarks(results) == [f"tokens: gateway {ours}, stock 100" + " (UNEQUAL)" * (verdict != "met")]


def test_what_was_not_measured_gets_no_verdict():
    assert report.cells("row", HALF, Results())[2:] == ("", "", "", "", "half", "skipped")
    assert measured([1], []).verdict(HALF) == ""
    results = measured([1], [9])
    results.error = "A job failed"
    assert results.verdict(HALF) == "failed"
