"""The time and the memory that a video costs."""

from benchmarks.experiments.questions import Answer, VideoComparison, ask
from benchmarks.memory import extra_peak
from benchmarks.servers import Contender
from benchmarks.videos import new_video


class TwoQuestions(VideoComparison):
    def measure(self, contender: Contender, number: int) -> None:
        server = contender.servers["reasoner"]
        with new_video() as video:
            for series in ("new video", "second question"):
                answer = ask(server, self.question(server, video))
                self.results.add(contender.side, series, answer.seconds)
                self.count(contender.side, answer, is_new=series == "new video")


class VideoMemory(VideoComparison):
    default_rounds = 2

    def measure(self, contender: Contender, number: int) -> None:
        self.count(contender.side, self._peak(contender, "30 s video", 1))
        # Stock would hold 768 full-size frames, several times over.
        if contender.side == "gateway":
            answer = self._peak(contender, "5 min video", 10)
            self.results.add("gateway", "5 min video, first token", answer.seconds)
            if not number:
                runs = answer.vision_runs
                self.results.notes.append(
                    f"the 5 min video gave {len(runs)} frame pairs and {sum(runs):,} vision tokens"
                )

    def _peak(self, contender: Contender, series: str, times_as_long: int) -> Answer:
        server, answers = contender.servers["reasoner"], []
        with new_video(times_as_long) as video:
            body = self.question(server, video)
            self.results.add(contender.side, series, extra_peak(server, lambda: answers.append(ask(server, body))))
        return answers[0]
