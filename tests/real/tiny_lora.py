"""Writes a random PEFT adapter for the demo's generator."""

import json

import numpy as np
from safetensors.numpy import save_file

RANK, HIDDEN = 8, 64


def build(folder):
    folder.mkdir(exist_ok=True)
    draw = np.random.default_rng(0)
    weights = {
        f"base_model.model.transformer.gen_layers.{layer}.cross_attention.to_q.lora_{half}.weight": (
            draw.normal(0, 0.5, shape).astype(np.float32)
        )
        for layer in range(2)
        for half, shape in (("A", (RANK, HIDDEN)), ("B", (HIDDEN, RANK)))
    }
    save_file(weights, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"r": RANK, "lora_alpha": RANK, "target_modules": ["to_q"]}))
