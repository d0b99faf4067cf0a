"""Takes the place of NVIDIA's package, whose weights are gated. The engine's own guardrail code calls it."""

from types import SimpleNamespace


class CosmosSafetyChecker:
    text_guardrail = video_guardrail = SimpleNamespace(models=[])

    def check_text_safety(self, prompt):
        return "forbidden" not in prompt

    def check_video_safety(self, frames):
        """Blacks out a corner, where the real one blurs faces."""
        frames[:, :16, :16] = 0
        return frames
