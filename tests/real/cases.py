import numpy as np
from PIL import Image

from tests.support.media import disc

# No value is a default, so one that is dropped on the way shows.
FIELDS = {
    "prompt": "a robot lifts a cup",
    "negative_prompt": "blurry",
    "width": 96,
    "height": 64,
    "num_inference_steps": 5,
    "guidance_scale": 4.0,
    "flow_shift": 5.0,
    "seed": 7,
    "extra_params": {"use_resolution_template": True},
}
VIDEO = FIELDS | {"num_frames": 9, "fps": 12}
SLOW_VIDEO = {"size": "512x512", "num_frames": 17, "num_inference_steps": 200}
MANY_STEPS = {"size": "256x256", "num_frames": 17, "num_inference_steps": 200, "seed": 5}
# Its steps last for long enough to be interrupted, though the test or the server stalls for seconds.
SECONDS_OF_STEPS = MANY_STEPS | {"size": "512x512", "num_frames": 9}
REFERENCE = disc("red", (120, 70))


def moving_disc(size, count, colour="red"):
    return [Image.fromarray(np.roll(np.asarray(disc(colour, size)), 5 * number, axis=1)) for number in range(count)]


FRAMES = moving_disc((96, 64), 13)
CONTROL_FRAMES = moving_disc((320, 192), 9, "blue")
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (8, 9)).round(3).tolist()
PLAIN = {"prompt": "a robot", "negative_prompt": "", "num_inference_steps": 3, "seed": 7, "num_frames": 9, "fps": 10}
SMALL = PLAIN | {"width": 96, "height": 64}
SOUND = {"generate_sound": True}
# What the gateway is sent beside a reference. Guidance and shift are left to each side's defaults for the mode.
MODES = {
    "video_to_video": (SMALL, FRAMES, {}),
    "from_the_last_frames": (SMALL, FRAMES, {"condition_video_keep": "last"}),
    "from_more_frames": (SMALL | {"num_frames": 13}, FRAMES, {"condition_frame_indexes_vision": [0, 2]}),
    "text_with_sound": (SMALL, None, SOUND),
    "image_with_sound": (SMALL, REFERENCE, SOUND),
    "video_with_sound": (SMALL, FRAMES, SOUND),
    "policy": (SMALL, REFERENCE, {"action_mode": "policy", "domain_name": "umi", "raw_action_dim": 10}),
    "own_domain": (SMALL, FRAMES, {"action_mode": "policy", "domain_id": 30, "raw_action_dim": 5}),
    "forward_dynamics": (SMALL, REFERENCE, {"action_mode": "forward_dynamics", "domain_name": "av", "action": ACTIONS}),
    "inverse_dynamics": (SMALL, FRAMES, {"action_mode": "inverse_dynamics", "domain_name": "av", "raw_action_dim": 9}),
}
TRANSFER = {"resolution": "256", "num_video_frames_per_chunk": 5}
MODES |= {f"derived_{name}": (PLAIN, CONTROL_FRAMES, TRANSFER | {name: True}) for name in ("edge", "blur")}
# Of the text and of the control.
GUIDANCES = {"edge": (3, 1.5), "blur": (3, 1.5), "depth": (3, 1.5), "seg": (3, 2), "wsm": (1, 3)}


def direct_call(fields, reference, options):
    media = {"multi_modal_data": {"video" if isinstance(reference, list) else "image": reference}} if reference else {}
    # The engine's own default for transfer is lost before it is read.
    for control in GUIDANCES.keys() & options.keys():
        text, strength = GUIDANCES[control]
        fields = fields | {"guidance_scale": text}
        # Stock scales the control's increment, which is strength - 1, by the text's guidance. NVIDIA's does not.
        options = {"control_guidance": 1 + (strength - 1) / text} | options
    return fields | media | {"modality": "video", "extra_params": options}


DIRECT_CALLS = {
    "image": FIELDS | {"modality": "image"},
    "next_image": FIELDS | {"modality": "image", "seed": 8},
    "video": VIDEO | {"modality": "video"},
    "video_from_image": VIDEO | {"modality": "video", "multi_modal_data": {"image": REFERENCE}},
    "one_frame_video": VIDEO | {"modality": "video", "num_frames": 1},
    **{name: direct_call(*case) for name, case in MODES.items()},
    **{name: direct_call(PLAIN, None, TRANSFER | {name: {"control": CONTROL_FRAMES}}) for name in GUIDANCES},
    # No render of ours may equal it.
    "overguided_edge": direct_call(PLAIN, CONTROL_FRAMES, TRANSFER | {"edge": True, "control_guidance": 1.5}),
    "image_with_lora": FIELDS | {"modality": "image", "lora_scale": 0.7},
}
