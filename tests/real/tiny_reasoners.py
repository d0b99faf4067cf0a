"""Writes random-weight checkpoints of the Cosmos reasoners' architectures under the folder given as the argument."""

import json
import sys
from pathlib import Path

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

MESSAGES = """\
{%- for message in messages %}<|im_start|>{{ message.role }}:
  {%- if message.content is string %}{{ message.content }}{% else %}
    {%- for part in message.content %}
      {%- if part.type == 'text' %}{{ part.text }}
      {%- else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}
    {%- endfor %}
  {%- endif %}CALLS<|im_end|>
{%- endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"""
TOOLS = "{%- if tools %}<|im_start|>system:{{ tools | tojson }}<|im_end|>{% endif %}"
CALLS = "{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
VISION_TOKENS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}
ARCHITECTURES = [f"{name}ForConditionalGeneration" for name in ("Qwen3VL", "Qwen2_5_VL", "Cosmos3Edge")]
VISION = {"depth": 2, "hidden_size": 64, "intermediate_size": 128, "out_hidden_size": 128, "num_heads": 2}


def byte_tokenizer(template, tags):
    alphabet = sorted(ByteLevel.alphabet())
    tokenizer = transformers.Qwen2Tokenizer(vocab={symbol: index for index, symbol in enumerate(alphabet)}, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>", *VISION_TOKENS.values()]})
    tokenizer.add_tokens(tags)
    tokenizer.eos_token, tokenizer.chat_template = "<|im_end|>", template
    return tokenizer


def configured(tokenizer, vision, **text):
    return {
        "text_config": {
            "vocab_size": 320,
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "max_position_embeddings": 32768,
            "bos_token_id": None,
            "eos_token_id": tokenizer.eos_token_id,
            **text,
        },
        "vision_config": VISION | vision,
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in VISION_TOKENS.items()},
    }


def build_reason2(folder):
    """As in Qwen3-VL, every tag is a token and the template lists tools."""
    template = TOOLS + MESSAGES.replace("CALLS", CALLS)
    tokenizer = byte_tokenizer(template, ["<tool_call>", "</tool_call>", "<think>", "</think>"])
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [12, 10, 10], "mrope_interleaved": True}
    vision = {"num_position_embeddings": 64, "deepstack_visual_indexes": [0]}
    config = transformers.Qwen3VLConfig(**configured(tokenizer, vision, head_dim=64, rope_parameters=rope))
    model = transformers.Qwen3VLForConditionalGeneration(config).to(torch.bfloat16)
    # Only bytes make the top 20, or an unseeded answer would now and then be empty: ended at once, or all thought.
    model.lm_head.weight.data[len(ByteLevel.alphabet()) :] = 0
    model.generation_config.update(do_sample=True, top_k=20)
    model.save_pretrained(folder)
    limits = {"shortest_edge": 65536, "longest_edge": 4096 * 1024}
    transformers.Qwen3VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(patch_size=16, size=limits),
        # Unequal, so that a test notices colours that change places.
        video_processor=transformers.Qwen3VLVideoProcessor(size=limits, image_mean=[0.4, 0.5, 0.6]),
        tokenizer=tokenizer,
        chat_template=template,
    ).save_pretrained(folder)


def build_reason1(folder):
    """As in Qwen2.5-VL, <think> is spelt out and the template knows no tools."""
    template = MESSAGES.replace("CALLS", "")
    tokenizer = byte_tokenizer(template, ["<tool_call>", "</tool_call>"])
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [8, 12, 12]}
    vision = {"fullatt_block_indexes": [1], "tokens_per_second": 2}
    config = transformers.Qwen2_5_VLConfig(**configured(tokenizer, vision, rope_parameters=rope))
    transformers.Qwen2_5_VLForConditionalGeneration(config).to(torch.bfloat16).save_pretrained(folder)
    transformers.Qwen2_5_VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(),
        video_processor=transformers.Qwen2VLVideoProcessor(),
        tokenizer=tokenizer,
        chat_template=template,
    ).save_pretrained(folder)


def build_edge(folder):
    """Only vLLM has this architecture, so there are no weights: load it with `load_format = "dummy"`."""
    template = MESSAGES.replace("CALLS", "")
    tokenizer = byte_tokenizer(template, [])
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [12, 10, 10]}
    config = configured(tokenizer, {}, head_dim=64, rope_parameters=rope) | {
        "architectures": ["Cosmos3EdgeForConditionalGeneration"],
        "model_type": "cosmos3_edge",
        "dtype": "bfloat16",
        "vision_config": {
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
        },
        "projector_config": {"input_hidden_size": 64, "merger_intermediate_size": 128, "out_hidden_size": 128},
    }
    tokenizer.save_pretrained(folder)
    sizes = {"patch_size": 16, "merge_size": 2, "size": {"shortest_edge": 4096, "longest_edge": 4096 * 1024}}
    processor = sizes | {"processor_class": "Cosmos3EdgeProcessor", "temporal_patch_size": 1}
    for name, content in (
        ("config", config),
        ("preprocessor_config", processor),
        ("video_preprocessor_config", processor),
    ):
        (folder / f"{name}.json").write_text(json.dumps(content))


def build(folder):
    torch.manual_seed(0)
    build_reason2(folder / "tiny-reason2")
    build_reason1(folder / "tiny-reason1")
    build_edge(folder / "tiny-edge")
    (folder / "shouting.jinja").write_text(MESSAGES.replace("CALLS", "").replace("role }}", "role | upper }}"))


if __name__ == "__main__":
    build(Path(sys.argv[1]))
