"""The rows of the table: what measures each, and its targets."""

from benchmarks.experiments import analyses, datasets, robots
from benchmarks.experiments.base import Experiment
from benchmarks.experiments.downloads import Downloads
from benchmarks.experiments.encoding import Encoding
from benchmarks.experiments.generating import Deletion, OneImage, Queue, Takes
from benchmarks.experiments.interruptions import (
    BUSY,
    DELAY,
    IDLE_AND_STEPS,
    CancelledDecode,
    Overheads,
    Preemption,
    Resumption,
)
from benchmarks.experiments.polling import Polls
from benchmarks.experiments.queued_jobs import DATABASES, REQUESTS, QueuedJobs
from benchmarks.experiments.stored_jobs import FEW, OPERATIONS, StoredJobs
from benchmarks.experiments.text import LOADS, TextChat
from benchmarks.experiments.video_cost import TwoQuestions, VideoMemory
from benchmarks.experiments.waiting import IDLE, WAITING, WaitingClients
from benchmarks.figures import Line, Target

FLAT = Target("flat: at most 25% and 25 MB more", "<=", 1.25, 25e6)
SLIGHT = Target("under 3% more", "<=", 1.03)
ABOUT_ONCE = Target("about once: at most 20% more", "<=", 1.2)
IN_PROPORTION = Target("at most 11 times", "<=", 11)
TWICE = Target("at most twice", "<=", 2)

ROWS: dict[str, tuple[type[Experiment], list[Line]]] = {
    "first-token": (TwoQuestions, [Line("new video", "s", Target("1.5 times as fast; aim for 2", "<=", 1 / 1.5))]),
    "follow-up": (TwoQuestions, [Line("second question", "s", Target("5 times as fast; aim for 10", "<=", 1 / 5))]),
    "video-memory": (
        VideoMemory,
        [
            Line("30 s video", "MB", Target("a third", "<=", 1 / 3)),
            Line("5 min video", "MB", Target("no more, within 10%", "<=", 1.1), against="30 s video"),
        ],
    ),
    "analysis": (
        analyses.Footage,
        [
            Line("10 min", "s", Target("twice as fast", "<=", 0.5)),
            Line("frames decoded of 10 min", "frames", ABOUT_ONCE, against="frames in 10 min"),
        ],
    ),
    "long-analysis": (
        analyses.LongFootage,
        [
            Line("100 min", "s", IN_PROPORTION, against="10 min"),
            Line("memory for 100 min", "MB", FLAT, against="memory for 10 min"),
            Line("frames decoded of 100 min", "frames", ABOUT_ONCE, against="frames in 100 min"),
        ],
    ),
    "busy-chat": (
        analyses.ChatDuringAnalysis,
        [
            Line(series, "ms", Target("no more", "<="), against=analyses.BOUND)
            for series in ("first token", "p95 of the first token", "slowest first token")
        ],
    ),
    "text": (TextChat, [Line(load, "tokens/s", Target("at least 0.97", ">=", 0.97)) for load in LOADS]),
    "polls": (
        Polls,
        [
            Line("p99 of all polls", "ms"),
            Line("p99 of /health", "ms"),
            Line("p99 of job", "ms"),
            Line("all four answers", "s"),
        ],
    ),
    "queue": (Queue, [Line("first submit to last download", "s")]),
    "image": (OneImage, [Line("request to reply", "ms", Target("at most 40 ms more", "<=", slack=0.04))]),
    "delete": (
        Deletion,
        [
            Line("delay of the next job", "ms", Target("one step plus 250 ms", "<=", slack=0.25), against="one step"),
            Line("delay of the next job", "ms"),
        ],
    ),
    "pre-empt": (
        Preemption,
        [
            Line(BUSY, "ms", Target("its idle time, two steps and 250 ms", "<=", slack=0.25), against=IDLE_AND_STEPS),
            Line(BUSY, "ms"),
        ],
    ),
    "resume": (
        Resumption,
        [
            Line("steps twice after SIGTERM", "steps", Target("none", "<=", 0), against="steps before SIGTERM"),
            Line("steps twice after SIGKILL", "steps", Target("no more", "<="), against="steps in checkpoint_seconds"),
        ],
    ),
    "saving": (Overheads, [Line("render", "s", SLIGHT)]),
    "previews": (Overheads, [Line("watched render", "s", SLIGHT, against="render")]),
    "cancel": (
        CancelledDecode,
        [
            Line(DELAY, "ms", Target("one chunk plus 250 ms", "<=", slack=0.25), against="one chunk of the VAE"),
            Line(DELAY, "ms"),
        ],
    ),
    "takes": (Takes, [Line("first submit to last end", "s")]),
    "call": (
        robots.CallOverhead,
        [
            Line("call", "ms", Target("at most 15 ms more", "<=", slack=0.015), against="direct call"),
            Line("p99 of a call", "ms", Target("at most 40 ms more", "<=", slack=0.04), against="p99 of a direct call"),
        ],
    ),
    "actions": (robots.Actions, [Line("request to actions", "ms", Target("twice as fast", "<=", 0.5))]),
    "busy-call": (
        robots.BusyCall,
        [
            Line(f"call while a video is {stage}", "ms", Target("no more", "<="), against=robots.IDLE_AND_STEPS)
            for stage in ("denoising", "decoding")
        ],
    ),
    "many-calls": (robots.ManyCalls, [Line("1,000 calls", "MB", FLAT, against="100 calls")]),
    "mp4": (
        Encoding,
        [
            Line("size", "MB", Target("half", "<=", 0.5)),
            Line("PSNR", "dB", Target("at most 0.5 dB lower", ">=", slack=-0.5)),
            Line("encoding", "s"),
        ],
    ),
    "stored-jobs": (
        StoredJobs,
        [Line(name, "ms", TWICE, against=f"{name}, {FEW} jobs") for name in OPERATIONS],
    ),
    "queued-jobs": (
        QueuedJobs,
        [
            Line(f"{request} on {database}", "ms", target, against=f"{request} on {database}, none queued")
            for database in DATABASES
            for request, target in zip(REQUESTS, (TWICE, None), strict=True)
        ],
    ),
    "long-batch": (
        datasets.LongBatch,
        [
            Line(f"{name}, {datasets.MANY:,} rows", unit, target, against=f"{name}, {datasets.FEW:,} rows")
            for name, unit, target in (
                *((command, "s", IN_PROPORTION) for command in datasets.COMMANDS),
                *((f"memory of {command}", "MB", FLAT) for command in (*datasets.COMMANDS, "the gateway")),
            )
        ],
    ),
    "waiting": (WaitingClients, [Line(WAITING, "% of a core", against=IDLE)]),
    "downloads": (
        Downloads,
        [Line(f"{place}, 200 MB", "MB", FLAT, against=f"{place}, 20 MB") for place in ("folder", "S3")],
    ),
}
