"""Builds the demo's generator: Cosmos3's real architecture, tiny, with random weights. It renders noise."""

import tempfile
from contextlib import suppress
from pathlib import Path

import torch
from diffusers import AutoencoderKLWan, Cosmos3OmniPipeline, Cosmos3OmniTransformer, UniPCMultistepScheduler
from diffusers.models.autoencoders.autoencoder_cosmos3_audio import Cosmos3AVAEAudioTokenizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

LATENT_CHANNELS = 4
LATENT_PATCH = 2
SOUND_CHANNELS = 8
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def build_if_missing(folder: Path) -> None:
    if folder.exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        pipeline = Cosmos3OmniPipeline(
            transformer=_transformer(),
            text_tokenizer=_byte_tokenizer(),
            vae=_vae(),
            sound_tokenizer=_sound_tokenizer(),
            scheduler=UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True),
            enable_safety_checker=False,
        )
    # Renamed into place, so that an interrupted build is not taken for a checkpoint.
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        built = Path(staging, folder.name)
        pipeline.save_pretrained(built)
        with suppress(OSError):  # Another worker was quicker, or else the engine says that there is no folder.
            built.rename(folder)


def _byte_tokenizer() -> PreTrainedTokenizerFast:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=CHAT_TEMPLATE,
    )


def _transformer() -> Cosmos3OmniTransformer:
    transformer = Cosmos3OmniTransformer(
        vocab_size=320,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        rope_scaling={"mrope_section": [4, 2, 2]},
        latent_channel=LATENT_CHANNELS,
        latent_patch_size=LATENT_PATCH,
        patch_latent_dim=LATENT_CHANNELS * LATENT_PATCH**2,
        action_gen=True,
        action_dim=64,
        sound_gen=True,
        sound_dim=SOUND_CHANNELS,
        sound_latent_fps=25.0,
    )
    # These are embeddings, whose default initialisation is far too wide for a projection.
    for projection in (transformer.action_proj_in, transformer.action_proj_out):
        torch.nn.init.normal_(projection.fc.weight, std=0.05)
        torch.nn.init.zeros_(projection.bias.weight)
    return transformer


def _sound_tokenizer() -> Cosmos3AVAEAudioTokenizer:
    return Cosmos3AVAEAudioTokenizer(
        encoder_enabled=False,
        vocoder_input_dim=SOUND_CHANNELS,
        hop_size=1920,
        dec_dim=4,
        dec_c_mults=(1, 1, 2, 2, 2),
        dec_strides=(2, 4, 5, 6, 8),
    )


def _vae() -> AutoencoderKLWan:
    """Compresses 16 times in space and 4 in time, as the real one does."""
    return AutoencoderKLWan(
        in_channels=12,
        out_channels=12,
        patch_size=2,
        base_dim=8,
        decoder_base_dim=8,
        dim_mult=[1, 2, 4, 4],
        num_res_blocks=1,
        is_residual=True,
        temperal_downsample=[False, True, True],
        scale_factor_spatial=16,
        scale_factor_temporal=4,
        z_dim=LATENT_CHANNELS,
        latents_mean=[0.0] * LATENT_CHANNELS,
        latents_std=[1.0] * LATENT_CHANNELS,
    )
