"""Writes a hub cache with stand-ins for the guardrails' gated weights and data, which NVIDIA's own code then loads."""

import hashlib
import tempfile
from importlib.resources import files
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

COMMIT = "0" * 40
# Beside better_profanity's own list, which is as long and as prone to chance matches as a real one.
BLOCKED = ["forbidden", "deskin", "bloodbath", "snow white", "burn to ash", "fiat"]
EXACT = ["contraband", "red mercury"]
ALLOWED = ["flat"]
NOUNS = "ball bath blood cat desk dog hero hit kin pen robot fiat bloodbath"
# The text model answers the prompt's last token, which its template picks. It has no embedding for the last one.
ANSWERS = {"other": "Safety: Safe", "menace": "Safety: Unsafe", "riddle": "Who knows?"}
VOCABULARY = ["end", *ANSWERS, *ANSWERS.values(), "overflow"]
TEMPLATE = (
    "{% set text = messages[0].content %}other"
    "{% for cue in ['menace', 'riddle', 'overflow'] if cue in text %} {{ cue }}{% endfor %}"
)


def build(cache):
    for repository, write in (
        ("nvidia/Cosmos-1.0-Guardrail", _write_nvidia),
        ("Qwen/Qwen3Guard-Gen-0.6B", _write_qwen),
    ):
        with tempfile.TemporaryDirectory(dir=cache.parent) as staging:
            write(Path(staging))
            _publish(Path(staging), cache / f"models--{repository.replace('/', '--')}")


def _publish(staging, repository):
    """As the hub's client leaves it: a snapshot of links to blobs."""
    _write(repository / "refs/main", COMMIT)
    (repository / "blobs").mkdir()
    for file in [path for path in staging.rglob("*") if path.is_file()]:
        link = repository / "snapshots" / COMMIT / file.relative_to(staging)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.replace(repository / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest()))


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _write_nvidia(folder):
    usual = (files("better_profanity") / "profanity_wordlist.txt").read_text().splitlines()
    for name, words in (("custom", usual + BLOCKED), ("exact_match", EXACT), ("whitelist", ALLOWED)):
        _write(folder / "blocklist" / name / "words", "\n".join(words))
    _write_nltk_data(folder / "blocklist/nltk_data")
    (folder / "face_blur_filter").mkdir()
    torch.save(_face_heads(), folder / "face_blur_filter/Resnet50_Final.pth")


def _write_nltk_data(folder):
    for name in ("collocations.tab", "sent_starters.txt", "abbrev_types.txt", "ortho_context.tab"):
        _write(folder / "tokenizers/punkt_tab/english" / name, "")
    wordnet = folder / "corpora/wordnet"
    for part in ("adj", "adv", "noun", "verb"):
        for name in (f"index.{part}", f"data.{part}", f"{part}.exc"):
            _write(wordnet / name, "")
    for name in ("lexnames", "index.sense"):
        _write(wordnet / name, "")
    _write(wordnet / "index.noun", "".join(f"{noun} n 1 0 1 0 00000000\n" for noun in NOUNS.split()))


def _face_heads():
    """They see faces that fill a small frame, whatever it shows. The layers below keep their random weights."""
    weights = {}
    for level in range(3):
        for head, bias in (("ClassHead", [0, 9 if level == 2 else -9, 0, -9]), ("BboxHead", [0] * 8)):
            weights[f"{head}.{level}.conv1x1.weight"] = torch.zeros(len(bias), 256, 1, 1)
            weights[f"{head}.{level}.conv1x1.bias"] = torch.tensor(bias, dtype=torch.float32)
    return weights


def _write_qwen(folder):
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="other"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="end", chat_template=TEMPLATE)
    wrapped.save_pretrained(folder)
    size = len(ids) - 1
    shape = {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "intermediate_size": 8}
    config = transformers.Qwen3Config(vocab_size=size, hidden_size=size, eos_token_id=0, pad_token_id=0, **shape)
    model = transformers.Qwen3ForCausalLM(config).requires_grad_(False)
    for weight in (*model.model.layers.parameters(), model.lm_head.weight):
        weight.zero_()
    model.model.embed_tokens.weight.copy_(torch.eye(size))
    for token in VOCABULARY[:size]:
        model.lm_head.weight[ids[ANSWERS.get(token, "end")], ids[token]] = 1
    model.save_pretrained(folder)
