from tests.support.media import disc

# No value is a default, so one that is dropped on the way shows.
KNOBS = {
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
VIDEO = KNOBS | {"num_frames": 9, "fps": 12}
SLOW_VIDEO = {"size": "512x512", "num_frames": 17, "num_inference_steps": 200}
REFERENCE = disc("red", (120, 70))

DIRECT_CALLS = {
    "picture": KNOBS | {"modality": "image"},
    "next_picture": KNOBS | {"modality": "image", "seed": 8},
    "clip": VIDEO | {"modality": "video"},
    "clip_from_picture": VIDEO | {"modality": "video", "reference": True},
    "one_frame_clip": VIDEO | {"modality": "video", "num_frames": 1},
}
