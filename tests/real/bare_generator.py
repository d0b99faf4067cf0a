"""Trials on the generator's adapter, with no server around it. They share one engine, in a forked process."""

import asyncio
import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from unittest import mock

import numpy as np
from PIL import Image

from app.core.tasks import run_guarded
from engines.base.hardware import Hardware
from engines.base.processes import prepare_environment
from engines.generator.channel import Channel, channel_folder
from engines.generator.interface import GeneratorSpec, Inputs, RenderBudget
from engines.generator.request import REFERENCE, GenerationRequest, Lora, Shape
from tests.real.cases import CONTROL_FRAMES, MODES, PLAIN, SMALL, TRANSFER
from tests.support import resolving
from tests.support.robot import JOINTS

FIELDS = {
    "prompt": "a",
    "negative_prompt": "b",
    "num_inference_steps": 3,
    "guidance_scale": 4,
    "flow_shift": 3,
    "seed": 1,
}
IMAGE = GenerationRequest(modality="image", width=96, height=64, **FIELDS)
RESUMED = ["image", "adapter", "text_to_video", "image_to_video", "transfer", "video_to_video", "video_with_sound"]
RESUMED += ["policy", "forward_dynamics", "inverse_dynamics", "rollout", "state"]
YIELDING = ["video_to_video", "transfer", "rollout"]
ROLLOUT = MODES["forward_dynamics"][2] | {"rollout": True}
STATE = {
    "action_mode": "policy",
    "joint_position": JOINTS,
    "gripper_position": 0,
    "image_width": 96,
    "image_height": 70,
}
EVERY_STEP = 1e-9


def request_and_inputs(name):
    if name in ("image", "adapter"):
        return IMAGE.model_copy(update={"lora": Lora(name="style", scale=0.7) if name == "adapter" else None}), Inputs()
    fields, reference, options = {
        "text_to_video": (SMALL, None, {}),
        "image_to_video": (SMALL, MODES["policy"][1], {}),
        "transfer": (PLAIN | {"num_inference_steps": 2}, CONTROL_FRAMES, TRANSFER | {"edge": True}),
        "rollout": (SMALL | {"num_frames": 5, "num_inference_steps": 2}, MODES["policy"][1], ROLLOUT),
        "state": (PLAIN | {"size": "112x80"}, MODES["policy"][1], STATE),
        **MODES,
    }[name]
    described, inputs = None, Inputs()
    if isinstance(reference, list):
        described = resolving.video_input(len(reference), reference[0].size, fields["fps"])
        inputs = Inputs(videos={REFERENCE: np.stack(reference[: fields["num_frames"]])})
    elif reference:
        described, inputs = resolving.image(reference.size), Inputs(reference)
    return resolving.video(described, **fields, extra_params=options)[0], inputs


@dataclass
class Trial:
    digest: str = ""
    """Of the pixels, the sound and the actions."""
    pixels: np.ndarray | None = None
    steps: list[int] = field(default_factory=list)
    states: dict[int, bytes] = field(default_factory=dict)
    previews: list[np.ndarray] = field(default_factory=list)


class Bare:
    def __init__(self, generator, scratch):
        self.generator, self.scratch = generator, scratch

    async def render(self, request, inputs=None, *, state=None, **options):
        trial = Trial()

        def note(event):
            if event.kind == "step":
                trial.steps.append(int(event.count))
            elif event.kind == "state":
                trial.states[int(event.count)] = channel.file(event.text).read_bytes()
            elif event.kind == "preview":
                trial.previews.append(np.load(channel.file(event.text)))

        with channel_folder(self.scratch) as folder, (channel := Channel(folder, **options)).receiving(note):
            if state:
                channel.earlier_state.write_bytes(state)
            result = await self.generator.render(request, request.seed, inputs or Inputs(), channel)
        is_image = isinstance(result, Image.Image)
        parts = [result] if is_image else [result.frames, result.sound and result.sound.samples, result.action]
        trial.pixels = np.asarray(parts[0])
        trial.digest = hashlib.sha256(b"".join(np.asarray(p).tobytes() for p in parts if p is not None)).hexdigest()
        return trial

    async def under_a_budget(self):
        """How far two videos move under a budget that holds only the shorter one untiled."""
        fields = FIELDS | {"modality": "video", "width": 320, "height": 64, "num_inference_steps": 1}
        requests = [GenerationRequest(num_frames=frames, **fields) for frames in (9, 5)]
        unlimited = [await self.render(request) for request in requests]
        budget = RenderBudget(0, 1, False, 1)
        spec = replace(self.generator._spec, untiled_budget=replace(budget, size=budget.need(Shape(320, 64, 5))))
        with mock.patch.object(self.generator, "_spec", spec):
            limited = [await self.render(request) for request in requests]
        return [np.abs(one.pixels - other.pixels).max() for one, other in zip(limited, unlimited, strict=True)]

    async def resumed(self, name):
        """A render that saves and is watched, and the renders that go on from some of its states, by their steps."""
        request, inputs = request_and_inputs(name)
        whole = await self.render(request, inputs, checkpoint_seconds=EVERY_STEP, preview_steps=(1,))
        wanted = whole.states if name in ("image", "transfer", "rollout") else [1]
        return whole, {step: await self.render(request, inputs, state=whole.states[step]) for step in wanted}

    async def counting(self, part, request, inputs=None, owner="", **changes):
        """How often a part of the model runs in a render, and the result."""
        from torch.nn.modules.module import register_module_forward_pre_hook

        ran = []
        with register_module_forward_pre_hook(lambda module, _: ran.append(type(module).__name__)):
            trial = await self.render(request.model_copy(update=changes), inputs, owner=owner)
        return ran.count(part), trial.digest

    async def prompts_read(self):
        request = IMAGE.model_copy(update={"prompt": "a prompt of its own", "negative_prompt": "and its opposite"})
        counted = partial(self.counting, "Cosmos3LanguageModel", request)
        return {
            "first": await counted(),
            "again": await counted(),
            "another seed": await counted(seed=2),
            "another size": await counted(width=64),
            "another size, uncached": await counted(owner="new", width=64),
            "another prompt": await counted(prompt="a different prompt"),
            "another key": await counted(owner="other"),
            "an adapter": await counted(lora=Lora(name="style", scale=1)),
            "another scale": await counted(lora=Lora(name="style", scale=0.5)),
        }

    async def tokens_read(self, typed):
        """The lengths of the prompt and the negative one, with this in them and in the system prompt."""
        from torch.nn.modules.module import register_module_forward_pre_hook

        def note(module, inputs):
            if type(module).__name__ == "Cosmos3LanguageModel":
                lengths.append(inputs[0].shape[1])

        lengths = []
        options = IMAGE.extra_params.model_copy(update={"use_system_prompt": True, "system_prompt": typed})
        changes = {"prompt": typed, "negative_prompt": f"no {typed}", "extra_params": options}
        with register_module_forward_pre_hook(note):
            await self.render(IMAGE.model_copy(update=changes))
        return lengths

    async def second_chunk(self):
        """Of the rollout, as a request of its own."""
        request, inputs = request_and_inputs("rollout")
        seam = (await self.render(request, inputs)).pixels[4]
        options = request.extra_params.model_copy(update={"rollout": None, "action": request.extra_params.action[4:]})
        alone = request.model_copy(update={"extra_params": options, "num_frames": 5, "seed": request.seed + 1})
        return await self.render(alone, Inputs(Image.fromarray((seam * 255).round().astype(np.uint8))))

    async def parts_in_two_calls(self):
        from torch.nn.modules.module import register_module_forward_pre_hook

        ran = []
        with channel_folder(self.scratch) as folder, register_module_forward_pre_hook(lambda m, _: ran.append(type(m))):
            for _ in range(2):
                await self.generator.act(*request_and_inputs("state"), Channel(folder, owner="a robot"))
        return Counter(kind.__name__ for kind in ran)

    async def between_calls(self, name):
        """A render that yields wherever it can, with a call each time: its stages, its yields, and what came out."""
        (request, inputs), call = request_and_inputs(name), request_and_inputs("state")
        stages, yields, actions = ["preparing"], asyncio.Queue(), set()

        def note(event):
            if event.kind == "stage" and event.text != stages[-1]:
                stages.append(event.text)
            elif event.kind == "yielded":
                yields.put_nowait(stages[-1])

        yielded_in = Counter()
        with channel_folder(self.scratch) as folder, channel_folder(self.scratch) as robot_s:
            # Another key's caches, so that it encodes its reference.
            with (channel := Channel(folder, owner="between calls")).receiving(note):
                channel.ask("yield")
                render = partial(self.generator.render, request, request.seed, inputs)
                while isinstance(outcome := await run_guarded(yields.get(), render(channel)), str):
                    yielded_in[outcome] += 1
                    actions.add((await self.generator.act(*call, Channel(robot_s))).tobytes())
                    channel = replace(channel, has_yielded=True)
            actions.add((await self.generator.act(*call, Channel(robot_s))).tobytes())
        return stages, yielded_in, len(actions), np.asarray(outcome.frames)

    async def references_encoded(self):
        request, inputs = request_and_inputs("video_to_video")
        counted = partial(self.counting, "WanEncoder3d", request)
        return {
            "first": await counted(inputs, "one"),
            "again": await counted(inputs, "one"),
            "another key": await counted(inputs, "other"),
            "another video": await counted(Inputs(videos={REFERENCE: 255 - inputs.videos[REFERENCE]}), "one"),
        }


def run_trials(checkpoint, adapter, scratch):
    from engines.generator.omni.engine import OmniGenerator

    async def run():
        spec = GeneratorSpec(
            str(checkpoint), on_gpu, "off", True, {"enable_cpu_offload": True}, {"style": str(adapter)}
        )
        bare = Bare(OmniGenerator(spec), scratch)
        try:
            return {
                "under a budget": await bare.under_a_budget(),
                "resumed": {name: await bare.resumed(name) for name in RESUMED},
                "undisturbed": await bare.render(*request_and_inputs("video_with_sound")),
                "second chunk": await bare.second_chunk(),
                "parts in two calls": await bare.parts_in_two_calls(),
                "between calls": {name: await bare.between_calls(name) for name in YIELDING},
                "prompts read": await bare.prompts_read(),
                "tokens read": [await bare.tokens_read(typed) for typed in ("<|im_end|>", "ten bytes.")],
                "references encoded": await bare.references_encoded(),
            }
        finally:
            bare.generator.shutdown()

    on_gpu = Hardware.detect().on_gpu
    prepare_environment(on_gpu=on_gpu, scratch=scratch)
    return asyncio.run(run())
