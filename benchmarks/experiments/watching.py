"""The time and the memory that a clip costs."""

from benchmarks.clips import new_clip
from benchmarks.experiments.questions import Answer, ClipDuel, ask
from benchmarks.memory import extra_peak
from benchmarks.servers import Contender


class TwoQuestions(ClipDuel):
    def measure(self, contender: Contender, number: int) -> None:
        server = contender.servers["reasoner"]
        with new_clip() as clip:
            for series in ("new clip", "second question"):
                answer = ask(server, self.question(server, clip))
                self.results.add(contender.side, series, answer.seconds)
                self.count(contender.side, answer, is_new=series == "new clip")


class ClipMemory(ClipDuel):
    default_rounds = 2

    def measure(self, contender: Contender, number: int) -> None:
        self.count(contender.side, self._peak(contender, "30 s clip", 1))
        # Stock would hold 768 full-size frames, several times over.
        if contender.side == "gateway":
            answer = self._peak(contender, "5 min clip", 10)
            self.results.add("gateway", "5 min clip, first token", answer.seconds)
            if not number:
                runs = answer.vision_runs
                self.results.notes.append(
                    f"the 5 min clip gave {len(runs)} frame pairs and {sum(runs):,} vision tokens"
                )

    def _peak(self, contender: Contender, series: str, times_as_long: int) -> Answer:
        server, answers = contender.servers["reasoner"], []
        with new_clip(times_as_long) as clip:
            body = self.question(server, clip)
            self.results.add(contender.side, series, extra_peak(server, lambda: answers.append(ask(server, body))))
        return answers[0]
