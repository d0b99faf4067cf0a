"""How quickly small requests are answered while videos are read."""

import gc
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.experiments import renders
from benchmarks.experiments.questions import VideoComparison, ask
from benchmarks.figures import percentile
from benchmarks.processes import Server, checked
from benchmarks.servers import Contender
from benchmarks.videos import new_video

VIDEOS = 4
INTERVAL = 0.05
MOST_OPEN = 64
# A VM hands freed memory back to its host for this long, and pauses as it does. The next side would pay for that.
REST_SECONDS = 30


class Polls(VideoComparison):
    roles = ("reasoner", "generator")
    default_rounds = 10

    def measure(self, contender: Contender, number: int) -> None:
        reasoner, generator = contender.servers["reasoner"], contender.servers["generator"]
        time.sleep(REST_SECONDS)
        renders.wait(generator, job := renders.submit(generator, renders.SMALL))
        probes = {"/health": (reasoner, "/health"), "job": (generator, f"/v1/videos/{job}")}
        polls: dict[str, list[Future[float]]] = {name: [] for name in probes}
        with ExitStack() as stack:
            bodies = [self.question(reasoner, stack.enter_context(new_video())) for _ in range(VIDEOS)]
            pool = stack.enter_context(ThreadPoolExecutor(VIDEOS + MOST_OPEN))
            # A collection in this process would count as the server's delay.
            gc.disable()
            stack.callback(gc.enable)
            due = start = time.perf_counter()
            asking = [pool.submit(ask, reasoner, body) for body in bodies]
            # By the clock: a client that waited for each reply would count a long stall only once.
            while not all(future.done() for future in asking):
                for name, (server, path) in probes.items():
                    polls[name].append(pool.submit(_poll, server, path, due))
                due += INTERVAL
                time.sleep(max(0, due - time.perf_counter()))
            self.results.add(contender.side, "all four answers", time.perf_counter() - start)
        renders.delete(generator, job)
        for future in asking:
            self.count(contender.side, future.result())
        waits = {name: [future.result() for future in futures] for name, futures in polls.items()}
        for name, seconds in (waits | {"all polls": waits["/health"] + waits["job"]}).items():
            self.results.add(contender.side, f"p99 of {name}", percentile(seconds, 99))
        for name, seconds in waits.items():
            self.results.add(contender.side, f"each {name} poll", *seconds)


def _poll(server: Server, path: str, due: float) -> float:
    checked(server.http.get(path))
    return time.perf_counter() - due
