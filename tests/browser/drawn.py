"""Engine doubles for the screenshot: a ball that is drawn, and verdicts that are scripted. No model is involved."""

import math
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from app.worker.main import main
from engines.generator.channel import Event
from engines.generator.interface import RenderedVideo
from engines.reasoner.instructions import text_of
from tests.doubles.gateway import run
from tests.doubles.reasoner import EchoReasoner
from tests.doubles.worker import FlatColourGenerator

# For each seed in turn: the sky, the ball, what the ball does, and the verdict's physics, prompt and reason.
TAKES = [
    ((58, 74, 128), (255, 176, 59), "floats", 0.22, 0.58, "The ball drifts upwards and never lands."),
    ((24, 92, 112), (255, 107, 87), "bounces", 0.94, 0.91, "Each bounce is lower than the one before."),
    ((96, 62, 122), (110, 220, 190), "sinks", 0.09, 0.47, "The ball passes through the floor."),
    ((46, 98, 84), (250, 226, 120), "gains", 0.41, 0.86, "It bounces higher each time."),
]
FLOOR = 0.8


def height(motion, t):
    match motion:
        case "floats":
            return 0.2 + 0.4 * t + 0.03 * math.sin(12 * t)
        case "sinks":
            return 0.6 - 0.75 * t**0.9 if t < 0.85 else -0.05 - 0.3 * (t - 0.85)
        case "gains":
            return (0.1 + 0.55 * t) * abs(math.cos(3.1 * math.pi * t))
    return 0.62 * math.exp(-1.7 * t) * abs(math.cos(math.pi * (1.9 * t + 1.2 * t * t)))


def frames(seed, width, tall, times):
    sky, ball, motion, *_ = TAKES[seed % len(TAKES)]
    w, h, radius = 2 * width, 2 * tall, tall / 9
    rows = np.linspace(0, 1, h)[:, None, None]
    shade = np.where(rows < FLOOR, 0.45 + 0.9 * rows, 0.55 - 1.2 * (rows - FLOOR))
    backdrop = Image.fromarray(np.uint8(np.broadcast_to(shade * np.array(sky), (h, w, 3))))
    for column in range(-12, 13):
        ends = [(w / 2 + column * w / 14, FLOOR * h), (w / 2 + column * w / 8, h)]
        ImageDraw.Draw(backdrop, "RGBA").line(ends, (255, 255, 255, 22), 2)

    def centre(t):
        return w * (0.1 + 0.8 * t), h * (FLOOR + 0.04 - height(motion, t)) - radius

    for t in times:
        image = backdrop.copy()
        pen = ImageDraw.Draw(image, "RGBA")
        for earlier in np.arange(0, t, 0.0125):
            pen.circle(centre(earlier), radius / 7, (*ball, 150))
        x, y = centre(t)
        pen.ellipse((x - radius, h * (FLOOR + 0.028), x + radius, h * (FLOOR + 0.052)), (0, 0, 0, 90))
        pen.circle((x, y), radius, ball)
        pen.circle((x - radius / 3, y - radius / 3), radius / 4, (255, 255, 255, 120))
        yield image.resize((width, tall), Image.Resampling.BOX).filter(ImageFilter.SMOOTH)


class DrawingGenerator(FlatColourGenerator):
    async def render(self, request, seed, inputs, channel):
        channel.send(Event("stage", "denoising"))
        if request.modality == "image":
            return next(frames(seed, request.width, request.height, [0.7]))
        drawn = frames(seed, request.width, request.height, np.linspace(0, 1, request.num_frames))
        options, action = request.extra_params, None
        if "action_mode" in options:
            steps, numbers = np.ogrid[: options["action_chunk_size"], : options["raw_action_dim"]]
            action = np.float32(np.sin(steps * (0.1 + 0.04 * numbers) + numbers) / (1 + numbers))
        return RenderedVideo(np.float32([np.asarray(frame) for frame in drawn]) / 255, None, action)


class ScriptedJudge(EchoReasoner):
    async def complete(self, request, media):
        reply, question = await super().complete(request, media), text_of(request["messages"][-1])
        if not media:
            return reply
        item = next(iter(media.values()))
        corner = np.asarray(getattr(item, "frames", [item]))[0, 0, 0]
        *_, physics, prompt, reason = min(TAKES, key=lambda take: np.abs(0.45 * np.array(take[0]) - corner).sum())
        yes = physics if "physic" in question else prompt
        odds = [{"token": "Yes", "logprob": math.log(yes)}, {"token": "No", "logprob": math.log(1 - yes)}]
        reply["choices"][0] |= {
            "message": {"content": "Yes" if question.endswith("Answer Yes or No.") else reason},
            "logprobs": {"content": [{"token": "Yes", "top_logprobs": odds}]},
        }
        return reply


async def start_judge(spec):
    return ScriptedJudge(spec)


if __name__ == "__main__":
    if sys.argv[1:2] != ["serve"]:
        sys.exit(main(DrawingGenerator))
    run("2x80GiB", start_judge, "tests.browser.drawn")
