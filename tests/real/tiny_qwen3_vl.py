"""Writes a random-weight checkpoint of Cosmos-Reason2's architecture to the folder given as the argument."""

import sys

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

TEMPLATE = """\
{%- for message in messages %}<|im_start|>{{ message.role }}:
  {%- if message.content is string %}{{ message.content }}{% else %}
    {%- for part in message.content %}
      {%- if part.type == 'text' %}{{ part.text }}
      {%- else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}
    {%- endfor %}
  {%- endif %}<|im_end|>
{%- endfor %}<|im_start|>assistant:"""
VISION_TOKENS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}


def build(folder):
    alphabet = sorted(ByteLevel.alphabet())
    tokenizer = transformers.Qwen2Tokenizer(vocab={symbol: index for index, symbol in enumerate(alphabet)}, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>", *VISION_TOKENS.values()]})
    tokenizer.eos_token, tokenizer.chat_template = "<|im_end|>", TEMPLATE
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [12, 10, 10], "mrope_interleaved": True}
    config = transformers.Qwen3VLConfig(
        text_config={
            "vocab_size": 320,
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 64,
            "max_position_embeddings": 32768,
            "rope_parameters": rope,
            "bos_token_id": None,
            "eos_token_id": tokenizer.eos_token_id,
        },
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "out_hidden_size": 128,
            "num_heads": 2,
            "num_position_embeddings": 64,
            "deepstack_visual_indexes": [0],
        },
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in VISION_TOKENS.items()},
    )
    torch.manual_seed(0)
    transformers.Qwen3VLForConditionalGeneration(config).to(torch.bfloat16).save_pretrained(folder)
    limits = {"shortest_edge": 65536, "longest_edge": 4096 * 1024}
    transformers.Qwen3VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(patch_size=16, size=limits),
        video_processor=transformers.Qwen3VLVideoProcessor(size=limits),
        tokenizer=tokenizer,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)


if __name__ == "__main__":
    build(sys.argv[1])
